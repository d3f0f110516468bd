//! The hints of the native executor. They are read where they lie, so no item of the input is ever copied.

use std::{collections::VecDeque, io::Read, iter::repeat};

use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
use vortica_executor::Hints;

use super::checkpoint::Position;
use crate::{F, Input};

/// The bytes of a word, to which an item is padded and which give its length.
const WORD: usize = 4;

/// An item is hinted as its length, its elements, and zeros up to a whole word.
pub(super) fn hinted_length(item: &[F]) -> usize {
    WORD + item.len().next_multiple_of(WORD)
}

/// What has not been read of the latest hint. `None` if `position` does not fit the input.
pub(super) fn unread<'a>(
    input: &'a Input,
    position: &'a Position,
) -> Option<impl Iterator<Item = F> + 'a> {
    let read = input.items().get(..position.items_read)?;
    let (head, body, whole): (usize, &[F], _) = match &position.hint {
        _ if position.hint_left == 0 => (0, &[], 0),
        Some(hint) => (0, hint, hint.len()),
        None => read
            .last()
            .map(|item| (WORD, &item[..], hinted_length(item)))?,
    };
    let taken = whole.checked_sub(position.hint_left)?;
    let length = (body.len() as u32)
        .to_le_bytes()
        .into_iter()
        .take(head)
        .skip(taken);
    let body = body.get(taken.saturating_sub(head)..).unwrap_or_default();
    let elements = length.map(F::from_u8).chain(body.iter().copied());
    Some(elements.chain(repeat(F::ZERO)).take(position.hint_left))
}

/// Where hints come from.
pub(super) enum HintSource<'a> {
    /// No hints, for a caller that only looks at the state.
    Nothing,
    /// The run's, with a copy of what is taken if there is room for one.
    Run(&'a Input, &'a mut Position, Option<&'a mut VecDeque<u8>>),
    /// Such a copy.
    Repeated(&'a mut VecDeque<u8>),
}

impl Hints for HintSource<'_> {
    /// Of an element that is no byte, OpenVM takes the low byte.
    fn take(&mut self, bytes: &mut [u8]) -> bool {
        let (input, position, copy) = match self {
            Self::Nothing => return false,
            Self::Repeated(copy) => return copy.read_exact(bytes).is_ok(),
            Self::Run(input, position, copy) => (input, position, copy),
        };
        let (Some(left), Some(elements)) = (
            position.hint_left.checked_sub(bytes.len()),
            unread(input, position),
        ) else {
            return false;
        };
        (elements.take(bytes.len()).enumerate())
            .for_each(|(at, it)| bytes[at] = it.as_canonical_u32() as u8);
        position.hint_left = left;
        copy.iter_mut().for_each(|copy| copy.extend(&*bytes));
        true
    }
}
