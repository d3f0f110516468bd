//! What the one execution needs of an executor: to run an interval, and to end a segment on either side of it.

use super::{
    checkpoint::{Checkpoint, Position},
    interpreter::State,
};
use crate::Error;

/// Each way to end a segment begins the next, and returns the change from the `start` of the one that ends.
pub(super) trait Intervals: Send {
    /// Executes and counts `count` instructions, and moves `position` along. If the guest exits with code 0
    /// in one of them, it returns how many it has executed.
    fn run(
        &mut self,
        state: &mut State,
        position: &mut Position,
        count: u64,
    ) -> Result<Option<u64>, Error>;

    /// The latest interval stays in the segment.
    fn keep(&mut self, state: &State, position: &Position);

    /// Ends the segment after the latest interval, which has been kept.
    fn cut_after(&mut self, state: &mut State, start: &Checkpoint) -> Checkpoint;

    /// Ends the segment before the latest interval, which is then the next one's first.
    fn cut_before(&mut self, state: &mut State, start: &Checkpoint) -> Result<Checkpoint, Error>;
}
