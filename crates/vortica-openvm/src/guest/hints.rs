//! The hints that a guest reads. They are read where they lie, so no item of the input is ever copied, and no
//! random byte is made before it is read.

use std::iter::{repeat, repeat_with};

use itertools::Either;
use openvm_stark_backend::p3_field::PrimeField32;
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha12Rng;
use vortica_executor::Hints;

use crate::{
    F, Input,
    checkpoint::{Hint, Position},
};

/// The bytes of a word, to which an item is padded and which give its length.
pub(super) const WORD: usize = 4;
/// OpenVM's seed for the guest's random numbers.
const SEED: u64 = 0;

/// An item is hinted as its length, its elements, and zeros up to a whole word.
pub(super) fn hinted_length(item: &[F]) -> usize {
    WORD + item.len().next_multiple_of(WORD)
}

/// What has not been read of the latest hint. `None` if `position` does not fit the input.
fn unread<'a>(input: &'a Input, position: &'a Position) -> Option<impl Iterator<Item = u8> + 'a> {
    let read = input.items().get(..position.items_read)?;
    let left = position.hint_left;
    let (head, body, whole): (usize, &[F], _) = match &position.hint {
        _ if left == 0 => (0, &[], 0),
        Hint::Item => read
            .last()
            .map(|item| (WORD, &item[..], hinted_length(item)))?,
        Hint::Made(hint) => (0, hint, hint.len()),
        Hint::Random => {
            let first = position.random_words.checked_sub(left as u64)?;
            return Some(Either::Left(random_bytes(first).take(left)));
        }
    };
    let taken = whole.checked_sub(left)?;
    let length = (body.len() as u32)
        .to_le_bytes()
        .into_iter()
        .take(head)
        .skip(taken);
    let body = body.get(taken.saturating_sub(head)..).unwrap_or_default();
    let bytes = length.chain(body.iter().map(|it| it.as_canonical_u32() as u8));
    Some(Either::Right(bytes.chain(repeat(0)).take(left)))
}

/// OpenVM's random bytes, from the one of this number on. Each is the low byte of one word of `rand`'s standard
/// generator, which is ChaCha12.
fn random_bytes(first: u64) -> impl Iterator<Item = u8> {
    // Boxed, so that the far more common hints of the input do not carry the generator's buffer.
    let mut generator = Box::new(ChaCha12Rng::seed_from_u64(SEED));
    generator.set_word_pos(first.into());
    repeat_with(move || generator.next_u32() as u8)
}

/// A run's hints, as the executor takes them.
pub(super) struct HintReader<'a> {
    pub input: &'a Input,
    pub position: &'a mut Position,
}

impl Hints for HintReader<'_> {
    fn take(&mut self, bytes: &mut [u8]) -> bool {
        let left = self.position.hint_left.checked_sub(bytes.len());
        let Some((left, unread)) = left.zip(unread(self.input, self.position)) else {
            return false;
        };
        unread
            .take(bytes.len())
            .enumerate()
            .for_each(|(at, byte)| bytes[at] = byte);
        self.position.hint_left = left;
        true
    }
}
