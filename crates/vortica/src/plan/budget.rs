//! Choosing the fastest plan that fits.

use vortica_device::{Arena, Error::OutOfMemory};

use super::proof_bytes;
use crate::{Error, Result, check::Statement, runtime::Session};

/// Whether to keep the leaves and the codeword, in order of the time that dropping them costs.
const PLANS: [(bool, bool); 4] = [(true, true), (false, true), (true, false), (false, false)];

/// Takes the memory of a proof, and sets the options of `session` to those of the plan that fits.
///
/// It waits for the proofs of other threads before it settles for a slower plan.
pub(crate) fn take_memory(session: &mut Session, statement: &Statement) -> Result<Arena> {
    let wanted = session.options.clone();
    let limit = wanted.max_device_memory.map_or(u64::MAX, |bytes| {
        bytes.saturating_sub(borrowed_bytes(statement))
    });
    let room = limit.saturating_sub(session.runtime.device.resident_bytes());
    let mut needed = u64::MAX;
    let mut free = room;
    for (leaves, codeword) in PLANS {
        session.options.keep_leaves = wanted.keep_leaves && leaves;
        session.options.keep_codeword = wanted.keep_codeword && codeword;
        let bytes = proof_bytes(statement, &session.options)?;
        if bytes as u64 >= needed {
            continue;
        }
        needed = bytes as u64;
        if needed <= room {
            match session.stream.arena_within(bytes, limit) {
                Err(OutOfMemory { free: left, .. }) => free = left,
                other => return Ok(other?),
            }
        }
    }
    Err(Error::NoRoom {
        needed,
        free,
        limited: needed > room,
    })
}

/// The traces that lie in another library's memory.
fn borrowed_bytes(statement: &Statement) -> u64 {
    let parts = statement.traces.iter().flat_map(|trace| &trace.parts);
    let borrowed = parts.filter_map(|part| part.cells().ok().filter(|cells| cells.is_borrowed()));
    borrowed.map(|cells| 4 * cells.len() as u64).sum()
}
