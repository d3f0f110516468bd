//! Choosing the fastest plan that fits.

use vortica_device::{Arena, Error::OutOfMemory};

use super::Needs;
use crate::{
    Error, Hash, Options, Result,
    check::Statement,
    field::Fp,
    hash::RATE,
    runtime::Session,
    shared_memory::{Place, Turns},
};

/// The memory of one proof.
pub(crate) struct Memory {
    /// The part of the proof's own block that no commitment holds.
    pub arena: Arena,
    /// The most columns of the codeword to keep.
    pub most_kept: usize,
    /// What the largest stage after the commitment takes.
    pub stage_bytes: usize,
    /// The proof's place in shared memory, and whether its stages take turns there or else fit its own block.
    place: Option<Place>,
    takes_turns: bool,
}

impl Memory {
    /// The shared blocks, if the proof's stages run in those.
    pub(crate) fn turns(&self) -> Option<&Turns> {
        self.place
            .as_ref()
            .filter(|_| self.takes_turns)
            .map(|it| &it.turns)
    }
}

/// Takes the memory of a proof whose traces have so many `live` rows, and sets the options of `session` to those of the plan
/// that fits.
pub(crate) fn take_memory<H: Hash>(
    session: &mut Session,
    statement: &Statement,
    live: &[usize],
) -> Result<Memory> {
    if let Some(shared) = session.options.shared_memory.clone()
        && let Some(place) = shared.enter()
    {
        match in_shared_memory::<H>(session, statement, live, place)? {
            Some(memory) => return Ok(memory),
            None => {
                tracing::info!(
                    "a proof does not fit the memory that was set aside, so each now takes its own"
                );
                shared.release();
            }
        }
    }
    in_own_block::<H>(session, statement, live)
}

fn in_shared_memory<H: Hash>(
    session: &mut Session,
    statement: &Statement,
    live: &[usize],
    place: Place,
) -> Result<Option<Memory>> {
    let sizes = place.sizes;
    let mut options = session.options.clone();
    let tree = Needs::of::<H>(statement, live, 0, &options)?.lasting;
    let column = column_bytes(statement);
    let most_kept = usize::from(options.keep_codeword) * (sizes.own.saturating_sub(tree) / column);
    for keep_leaves in [options.keep_leaves, false] {
        options.keep_leaves = keep_leaves;
        let needs = Needs::of::<H>(statement, live, most_kept, &options)?;
        let takes_turns = needs.total() > sizes.own;
        if !takes_turns
            || needs.lasting <= sizes.own
                && needs.commit <= sizes.commit
                && needs.stages <= sizes.stages
        {
            session.options = options;
            return Ok(Some(Memory {
                arena: place.own.clone(),
                most_kept,
                stage_bytes: needs.stages,
                place: Some(place),
                takes_turns,
            }));
        }
    }
    Ok(None)
}

/// It waits for the proofs of other threads before it settles for a slower plan.
fn in_own_block<H: Hash>(
    session: &mut Session,
    statement: &Statement,
    live: &[usize],
) -> Result<Memory> {
    let wanted = session.options.clone();
    let limit = wanted.max_device_memory.map_or(u64::MAX, |bytes| {
        bytes.saturating_sub(borrowed_bytes(statement))
    });
    let room = limit.saturating_sub(session.runtime.device.resident_bytes());
    let mut needed = u64::MAX;
    let mut free = room;
    let aim = wanted.working_memory.unwrap_or(u64::MAX);
    // Whether to keep the leaves, and how many columns of the codeword, in order of the time that dropping them costs.
    let mut plans = vec![
        (true, usize::MAX),
        (false, usize::MAX),
        (true, 0),
        (false, 0),
    ];
    if let Some(columns) = columns_within::<H>(statement, live, &wanted)? {
        plans.insert(2, (false, columns));
    }
    for (leaves, columns) in plans {
        let most_kept = if wanted.keep_codeword { columns } else { 0 };
        session.options.keep_leaves = wanted.keep_leaves && leaves;
        session.options.keep_codeword = most_kept > 0;
        let needs = Needs::of::<H>(statement, live, most_kept, &session.options)?;
        let bytes = needs.total();
        let is_leanest = !leaves && columns == 0;
        if bytes as u64 >= needed || bytes as u64 > aim && !is_leanest {
            continue;
        }
        needed = bytes as u64;
        if needed <= room {
            match session.stream.arena_within(bytes, limit) {
                Err(OutOfMemory { free: left, .. }) => free = left,
                arena => {
                    return Ok(Memory {
                        arena: arena?,
                        most_kept,
                        stage_bytes: needs.stages,
                        place: None,
                        takes_turns: false,
                    });
                }
            }
        }
    }
    Err(Error::NoRoom {
        needed,
        free,
        limited: needed > room,
    })
}

/// How many columns of the codeword fit the `working_memory` of `options`, where a proof drops its leaves.
fn columns_within<H: Hash>(
    statement: &Statement,
    live: &[usize],
    options: &Options,
) -> Result<Option<usize>> {
    let Some(aim) = options.working_memory else {
        return Ok(None);
    };
    let lean = Options {
        keep_leaves: false,
        ..options.clone()
    };
    let least = Needs::of::<H>(statement, live, 0, &lean)?.total();
    let columns = (aim as usize).saturating_sub(least) / column_bytes(statement);
    Ok((columns >= RATE).then_some(columns))
}

fn column_bytes(statement: &Statement) -> usize {
    let params = statement.params;
    size_of::<Fp>() << (params.log_stacked_height() + params.log_blowup)
}

/// The traces that lie in another library's memory.
fn borrowed_bytes(statement: &Statement) -> u64 {
    let parts = statement.traces.iter().flat_map(|trace| &trace.parts);
    let borrowed = parts.filter_map(|part| part.cells().ok().filter(|cells| cells.is_borrowed()));
    borrowed.map(|cells| 4 * cells.len() as u64).sum()
}
