//! The stream and the memory of one planned proof.

use std::sync::Arc;

use tracing::info_span;
use vortica_device::Arena;

use crate::{
    Hash, Matrix, Result,
    check::Statement,
    commit::{self, Committed},
    hash::Digest,
    key::AirKey,
    padding::TraceRows,
    plan::{self, Memory},
    runtime::Session,
    shared_memory::Turn,
};

/// Dropping the session waits for the card, so it comes before the memory that other proofs get next.
pub(super) struct Workspace {
    pub session: Session,
    /// The turn in shared memory, from the first stage after the commitment on.
    turn: Option<Turn>,
    pub memory: Memory,
    pub rows: TraceRows,
    /// Each trace's key, and the logarithm of its rows.
    traces: Vec<(Arc<AirKey>, usize)>,
}

impl Workspace {
    /// Finds the padding of the traces, which GKR needs no memory for, and takes the memory for the rest.
    pub fn new<H: Hash>(mut session: Session, statement: &Statement) -> Result<Self> {
        let rows = TraceRows::find(&session, statement)?;
        let memory = plan::take_memory::<H>(&mut session, statement, &rows.live)?;
        let traces = statement.traces.iter();
        Ok(Self {
            traces: traces.map(|it| (it.key.clone(), it.log_lifted)).collect(),
            session,
            turn: None,
            memory,
            rows,
        })
    }

    /// Makes the common commitment, of `matrices` that stack to `width` columns.
    pub fn commit<H: Hash>(
        &mut self,
        matrices: Vec<Matrix>,
        width: usize,
    ) -> Result<(Digest<H>, Committed)> {
        let Self {
            session,
            memory,
            turn,
            traces,
            ..
        } = self;
        let buffers = commit::Buffers::carve::<H>(
            &mut memory.arena,
            width,
            memory.most_kept,
            &session.params,
        )?;
        // After a failure the turn stays, until the stream has finished.
        *turn = memory
            .turns()
            .map(|it| info_span!("wait_for_memory").in_scope(|| it.commit.wait()));
        let mut scratch = turn.as_ref().map_or(&memory.arena, Turn::arena).clone();
        let buffers = buffers.with_scratch::<H>(&mut scratch, &session.params, &session.options)?;
        let _span = session.stream.span("commit");
        // Under a new key it takes milliseconds to find the kernels, and more to load them.
        let request_kernels = || {
            for (key, log_rows) in traces.iter() {
                key.request_kernels(session, *log_rows);
            }
        };
        let committed = commit::commit::<H>(session, buffers, matrices, request_kernels)?;
        *turn = None;
        Ok(committed)
    }

    /// The memory of the stages after the commitment. The first call may wait for another proof to end.
    pub fn stage_arena(&mut self) -> Arena {
        let Some(turns) = self.memory.turns() else {
            return self.memory.arena.clone();
        };
        let wait = || info_span!("wait_for_memory").in_scope(|| turns.stages.wait());
        self.turn.get_or_insert_with(wait).arena().clone()
    }
}
