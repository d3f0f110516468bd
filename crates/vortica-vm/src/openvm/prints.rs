//! The guest's prints. They are not constrained, so no bytes in them fail a run.

use std::io::{self, Write};

use openvm_circuit::arch::VmState;
use vortica_executor::Space;

use super::guest::{bytes, register};
use crate::{Error, F};

#[derive(Default)]
pub(super) struct Printer {
    /// The start of a character, whose end may come with the next print.
    unfinished: Vec<u8>,
}

impl Printer {
    /// Writes to standard output what the print at `pc` has in these `registers`: an address and a length.
    pub fn print(&mut self, state: &VmState<F>, pc: u32, registers: [F; 2]) -> Result<(), Error> {
        let [address, length] = registers.map(|it| register(state, it).unwrap_or(0) as usize);
        let memory = bytes(state, Space::Memory);
        let Some(message) = memory
            .get(address..address + length)
            .or((length == 0).then_some(&[]))
        else {
            let end = memory.len();
            return Err(Error::guest_fault(
                pc,
                format!(
                    "it prints {length} bytes at address {address:#x}, and memory ends at {end:#x}"
                ),
            ));
        };
        self.unfinished.extend(message);
        let tail = self
            .unfinished
            .utf8_chunks()
            .last()
            .map_or(&[][..], |it| it.invalid());
        let may_go_on = str::from_utf8(tail).is_err_and(|it| it.error_len().is_none());
        let rest = self
            .unfinished
            .split_off(self.unfinished.len() - tail.len() * usize::from(may_go_on));
        show(&std::mem::replace(&mut self.unfinished, rest));
        Ok(())
    }
}

impl Drop for Printer {
    fn drop(&mut self) {
        show(&self.unfinished);
    }
}

fn show(message: &[u8]) {
    let _ = io::stdout().write_all(String::from_utf8_lossy(message).as_bytes());
}
