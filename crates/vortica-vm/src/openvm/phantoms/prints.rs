//! The guest's prints. They are not constrained, so no bytes in them fail a run.

use std::io::{self, Write};

#[derive(Default)]
pub(crate) struct Printer {
    /// The start of a character, whose end may come with the next print.
    unfinished: Vec<u8>,
}

impl Printer {
    /// Writes so many bytes of `memory` to standard output. The error is the guest's fault.
    pub(super) fn print(&mut self, memory: &[u8], address: u32, length: u32) -> Result<(), String> {
        let message = match length {
            0 => Some(&[][..]),
            _ => memory.get(address as usize..address as usize + length as usize),
        };
        let message = message.ok_or_else(|| {
            format!(
                "it prints {length} bytes at address {address:#x}, and memory ends at {:#x}",
                memory.len()
            )
        })?;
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
