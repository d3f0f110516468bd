//! Saying how the children of a run differ from those that its guest verifies.

use vortica_executor::{ACCUMULATOR_CELLS, Cause, Fault, State};
use vortica_failure::settings::{CHILD_PROOF, INPUT};

use super::Children;
use crate::{Error, ExeCommit};

impl Children {
    /// The error for a `fault` that has stopped the guest in this `state`.
    pub(crate) fn explain_fault(&self, fault: Fault, state: &State) -> Error {
        let Cause::UnexpectedDeferral { circuit, address } = fault.cause else {
            return fault.into();
        };
        let asked = &state.memory[address as usize / 4..][..8];
        let commit = hex::encode(bytemuck::cast_slice(asked));
        let due = self
            .due(state)
            .find(|&place| self.calls[place].circuit == circuit);
        let given = self.calls.iter().position(|it| it.input_commit == asked);
        Error::OtherChildren(match (due, given) {
            (None, Some(place)) if self.calls[place].circuit != circuit => format!(
                "it asks circuit {} for child proof {}, which is given to circuit {}; each kind of child goes to the first circuit that takes it",
                circuit,
                place + 1,
                self.calls[place].circuit
            ),
            (None, Some(place)) => format!(
                "one is missing, since it asks for child proof {} again; give a {CHILD_PROOF} for each time that it is verified",
                place + 1
            ),
            (None, None) => format!(
                "one is missing, since it asks for another after the {} given, with the input commit 0x{commit}; add its {CHILD_PROOF}",
                self.calls.len()
            ),
            (Some(due), Some(place)) => format!(
                "they are out of order, since it asks for child proof {} where {} is next; give them in the order in which it verifies them",
                place + 1,
                due + 1
            ),
            (Some(due), None) => format!(
                "it asks for the proof with the input commit 0x{commit}, which is not given. Next is {}, with the input commit 0x{}; \
                 `vortica deferrals` shows that of any proof",
                self.describe(due),
                hex::encode(bytemuck::cast_slice(&self.calls[due].input_commit))
            ),
        })
    }

    /// Fails if the guest exits in this `state` with children left, or with another `code` than 0 after it has read one.
    pub(crate) fn check_exit(&self, code: u32, state: &State) -> Result<(), Error> {
        let is_latest = |&place: &usize| self.accumulators(place, state) == self.calls[place].after;
        let problem = match code {
            0 => self.due(state).next().map(|due| {
                format!("it has exited without verifying child proof {}; give only those that it verifies", due + 1)
            }),
            _ => (0..self.calls.len()).rfind(is_latest).map(|latest| {
                format!(
                    "it exited with code {code} after it had read {}; see whether it expects another program, other public values or another order",
                    self.describe(latest)
                )
            }),
        };
        problem.map_or(Ok(()), |it| Err(Error::OtherChildren(it)))
    }

    /// The error for a guest with deferrals that reads beyond its input, which ends with an item for each child.
    pub(crate) fn explain_exhausted_input(&self, pc: u32) -> Error {
        Error::OtherChildren(format!(
            "at pc {pc:#x} it reads more than {INPUT} and its {} child proofs give it, so an item or a {CHILD_PROOF} is missing",
            self.calls.len()
        ))
    }

    /// The place of the child that each circuit is to be called for next.
    fn due(&self, state: &State) -> impl Iterator<Item = usize> {
        (0..self.calls.len())
            .filter(|&place| self.accumulators(place, state) == self.calls[place].before)
    }

    /// The accumulators of the circuit of the child at `place`.
    fn accumulators<'a>(&self, place: usize, state: &'a State) -> &'a [u32] {
        &state.accumulators[self.calls[place].circuit as usize * ACCUMULATOR_CELLS..]
            [..ACCUMULATOR_CELLS]
    }

    fn describe(&self, place: usize) -> String {
        let program = ExeCommit(self.list[place].claim.exe_commit);
        format!("child proof {}, of the program {program}", place + 1)
    }
}
