//! What the instructions outside RV32IM do. Compiled code has no version of its own of these.

mod deferral;
mod field;
mod hash;
mod heap;
mod hint;
mod int256;

use crate::{
    Fault, Stop,
    calls::{Call, Kind},
    interpreter::Interpreter,
    observer::Observer,
    state::Space,
};

/// The discriminants of the phantom instructions that do nothing: the no-op and the cycle tracker's marks.
const IDLE_PHANTOMS: [u32; 3] = [0, 2, 3];

impl<O: Observer> Interpreter<'_, '_, O> {
    /// Executes the program's call with this number.
    #[inline(never)]
    pub(crate) fn call(&mut self, number: usize) -> Result<Option<Stop>, Fault> {
        let call = &self.program.calls[number];
        let pc = self.state.pc;
        let mut step = 4;
        let mut stop = None;
        let done = match call.kind {
            Kind::Phantom([a, b, c]) => {
                let record = [pc, a, b, c, self.observer.now()];
                self.observer.tick();
                stop = (!IDLE_PHANTOMS.contains(&(c & 0xffff))).then_some(Stop::Phantom(pc));
                self.put(&record);
                self.observer.commit(call.chip, 0, 1)
            }
            Kind::Reveal(store) => self.store_in(Space::PublicValues, store, pc).map(drop),
            Kind::HintWord | Kind::HintBuffer => self.hint(call),
            Kind::KeccakF => self.keccak_f(call),
            Kind::XorIn => self.xor_in(call),
            Kind::Sha256 => self.sha256(call),
            Kind::Sha512 => self.sha512(call),
            Kind::Int256(op) => self.int256(call, op),
            Kind::Branch256(op, offset) => self.branch256(call, op, offset).map(|by| step = by),
            Kind::Field(op) => self.field(call, op),
            Kind::DeferralCall(circuit) => self.deferral_call(call, circuit),
            Kind::DeferralOutput(circuit) => self.deferral_output(call, circuit),
        };
        done.map_err(|cause| Fault { pc, cause })?;
        self.previous_pc = pc;
        self.state.pc = pc.wrapping_add(step);
        Ok(stop)
    }
}
