//! The end of what a guest prints. Guests are untrusted, so none of it goes to the log.

use std::{collections::VecDeque, io};

const KEPT_BYTES: usize = 4096;

#[derive(Default)]
pub struct LastPrints(VecDeque<u8>);

impl LastPrints {
    /// `None` if the guest has printed nothing.
    pub fn text(&mut self) -> Option<String> {
        let text = String::from_utf8_lossy(self.0.make_contiguous());
        (!text.is_empty()).then(|| text.into_owned())
    }
}

impl io::Write for LastPrints {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .extend(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        self.0.drain(..self.0.len().saturating_sub(KEPT_BYTES));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
