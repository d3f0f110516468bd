//! Deferrals: the guest takes the result of a computation that another circuit proves.
//!
//! Each such circuit has two accumulators in an address space of their own, which hash the inputs and the outputs of its calls so
//! far. The caller has computed every call ahead, so the accumulators tell which one is due, and nothing is hashed here.

use super::Call;
use crate::{
    Cause,
    interpreter::{Interpreter, address_of},
    isa::montgomery,
    observer::Observer,
    state::{ACCUMULATOR_CELLS, BLOCK_CELLS, DeferredCall},
};

/// The words that one row of an output writes.
const WORDS_PER_ROW: usize = 2;

impl<O: Observer> Interpreter<'_, '_, O> {
    /// `b` points to the commitment to an input, and `a` to where the key of its output goes.
    pub(super) fn deferral_call(&mut self, call: &Call, circuit: u32) -> Result<(), Cause> {
        let [rd, rs, _] = call.registers;
        let input_commit: [u32; 8] = self.operand(rs)?;
        let first_cell = circuit as usize * ACCUMULATOR_CELLS;
        let cells = first_cell..first_cell + ACCUMULATOR_CELLS;
        let accumulators = self.state.accumulators.get(cells.clone());
        let is_due = |it: &&DeferredCall| it.circuit == circuit && accumulators == Some(&it.before);
        let deferred = self.state.deferred;
        let due = deferred.iter().find(is_due);
        let due = due.filter(|it| it.input_commit == input_commit);
        let address = self.value(rs);
        let due = due.ok_or(Cause::UnexpectedDeferral { circuit, address })?;
        let target = self.pointed_to(rd, due.output_key.len())?;

        self.put_start();
        self.put(&[rd, rs].map(|it| montgomery(address_of(it))));
        self.read_pointers([rd, rs]);
        self.read_words(self.pointed_to(rs, input_commit.len())?);
        let blocks = || (first_cell / BLOCK_CELLS..).zip(due.before.as_chunks().0);
        for (block, old) in blocks() {
            let time = self.observer.accumulator(block, old);
            self.put(&[time]);
        }
        self.write_words(target, &due.output_key);
        for (block, old) in blocks() {
            let time = self.observer.accumulator(block, old);
            self.put(&[time]);
            self.put(old);
        }
        self.state.accumulators[cells].copy_from_slice(&due.after);

        let core = self.drafted();
        self.put(&[montgomery(circuit)]);
        self.put(&input_commit);
        self.put(&due.before);
        // The high word of the output's length is zero, and has no columns.
        self.put(&due.output_key[..due.output_key.len() - 1]);
        self.put(&due.after);
        self.observer.commit(call.chip, core, 1)
    }

    /// `b` points to the key of an output, and `a` to where that output goes. The first row reads the key.
    pub(super) fn deferral_output(&mut self, call: &Call, circuit: u32) -> Result<(), Cause> {
        let [rd, rs, _] = call.registers;
        let key: [u32; 10] = self.operand(rs)?;
        let has_key = |it: &&DeferredCall| it.circuit == circuit && it.output_key == key;
        let deferred = self.state.deferred;
        let address = self.value(rs);
        let found = deferred.iter().find(has_key);
        let output = &found.ok_or(Cause::UnknownOutput { address })?.output;
        let target = self.pointed_to(rd, output.len())?;
        let rows = 1 + (output.len() / WORDS_PER_ROW) as u32;

        self.put_start();
        self.put(&[address_of(rd), address_of(rs), circuit, rows]);
        self.read_pointers([rd, rs]);
        self.read_words(self.pointed_to(rs, key.len())?);
        self.put(output);
        self.write_words(target, output);
        self.observer.commit(call.chip, 0, rows)
    }

    /// Adds the values of the `registers`, and then reads them.
    fn read_pointers(&mut self, registers: [u8; 2]) {
        self.put(&registers.map(|it| self.value(it)));
        registers.into_iter().for_each(|it| self.read_register(it));
    }
}
