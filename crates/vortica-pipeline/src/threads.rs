//! Steps that run at the same time.

use std::{panic, thread};

use vortica_runtime::Result;

/// Runs `here` on this thread and `beside` on a new one, and waits for both. If both fail, it gives the error of
/// `here`.
///
/// Rayon's threads do not serve. One that waits for a nested job takes up others, which may need the very lock
/// that it holds.
pub(crate) fn side_by_side<A, B: Send>(
    here: impl FnOnce() -> Result<A>,
    beside: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let other = thread::Builder::new().name("loader".into());
        let other = other.spawn_scoped(scope, beside)?;
        let own = here();
        let other = other.join().unwrap_or_else(|it| panic::resume_unwind(it));
        Ok((own?, other?))
    })
}

/// Does `work` for each of `items`, all side by side.
pub(crate) fn all_at_once<T: Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    fn split<T: Sync>(items: &[T], work: &(dyn Fn(&T) -> Result<()> + Sync)) -> Result<()> {
        match items {
            [] => Ok(()),
            [only] => work(only),
            [first, rest @ ..] => side_by_side(|| work(first), || split(rest, work)).map(drop),
        }
    }
    split(items, &work)
}
