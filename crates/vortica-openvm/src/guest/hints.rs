//! The hints that a guest reads. They are read where they lie, so no item of the input is ever copied, and no
//! random byte is made before it is read.

use std::iter::zip;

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

/// Fills `bytes` with the next of the latest hint, which has that many left. `None` if `position` does not fit the input.
fn peek(input: &Input, position: &Position, bytes: &mut [u8]) -> Option<()> {
    let left = position.hint_left;
    let (head, body, whole): (usize, &[F], _) = match &position.hint {
        _ if left == 0 => (0, &[], 0),
        Hint::Item => {
            let item = input.items().get(position.items_read.checked_sub(1)?)?;
            (WORD, item, hinted_length(item))
        }
        Hint::Made(hint) => (0, hint, hint.len()),
        Hint::Random => {
            random_bytes(position.random_words.checked_sub(left as u64)?, bytes);
            return Some(());
        }
    };
    let taken = whole.checked_sub(left)?;
    let convert = |to: &mut [u8], from: &[F]| {
        zip(to, from).for_each(|(to, element)| *to = element.as_canonical_u32() as u8)
    };
    // Nearly every read lies within the body.
    if let Some(part) = taken
        .checked_sub(head)
        .and_then(|it| body.get(it..it + bytes.len()))
    {
        convert(bytes, part);
        return Some(());
    }
    let (of_head, rest) = bytes.split_at_mut(head.saturating_sub(taken).min(bytes.len()));
    let length = (body.len() as u32).to_le_bytes();
    zip(of_head, length.into_iter().skip(taken)).for_each(|(to, byte)| *to = byte);
    let body = body.get(taken.saturating_sub(head)..).unwrap_or_default();
    let (of_body, padding) = rest.split_at_mut(body.len().min(rest.len()));
    convert(of_body, body);
    padding.iter_mut().for_each(|to| *to = 0);
    Some(())
}

/// OpenVM's random bytes, from the one of this number on. Each is the low byte of one word of `rand`'s standard
/// generator, which is ChaCha12.
#[inline(never)]
fn random_bytes(first: u64, bytes: &mut [u8]) {
    let mut generator = ChaCha12Rng::seed_from_u64(SEED);
    generator.set_word_pos(first.into());
    bytes.fill_with(|| generator.next_u32() as u8);
}

/// A run's hints, as the executor takes them.
pub(super) struct HintReader<'a> {
    pub input: &'a Input,
    pub position: &'a mut Position,
}

impl Hints for HintReader<'_> {
    fn take(&mut self, bytes: &mut [u8]) -> bool {
        let left = self.position.hint_left.checked_sub(bytes.len());
        let Some(left) = left.filter(|_| peek(self.input, self.position, bytes).is_some()) else {
            return false;
        };
        self.position.hint_left = left;
        true
    }
}
