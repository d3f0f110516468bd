//! What the stages send to the verifier, and the challenges that they draw.

use openvm_stark_backend::FiatShamirTranscript;

use crate::{
    Error, Hash, Result,
    field::{EF, F},
    hash,
    runtime::Session,
    transcript::{NO_WITNESS, smallest_witness},
};

/// A transcript as the stages use it.
pub(crate) struct Channel<'a, H: Hash> {
    pub session: &'a Session,
    pub transcript: &'a mut H::Transcript,
}

impl<H: Hash> Channel<'_, H> {
    pub(crate) fn observe<'v>(&mut self, values: impl IntoIterator<Item = &'v EF>) {
        for &value in values {
            self.transcript.observe_ext(value);
        }
    }

    pub(crate) fn sample(&mut self) -> EF {
        self.transcript.sample_ext()
    }

    /// Finds and observes the smallest witness of `bits` bits of work, which makes a proof a pure
    /// function of its key and traces.
    pub(crate) fn grind(&mut self, bits: usize) -> Result<F> {
        let witness = if bits <= self.session.options.tuning.host_grinding_bits {
            smallest_witness(self.transcript, bits).ok_or(NO_WITNESS)?
        } else {
            hash::grind::<H>(self.session, self.transcript, bits)?
        };
        if self.transcript.check_witness(bits, witness) {
            Ok(witness)
        } else {
            Err(Error::Transcript(
                "the device found a wrong proof of work; check the card",
            ))
        }
    }
}
