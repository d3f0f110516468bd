//! The memory plan of a proof.
//!
//! A proof takes one block before its first stage. The common commitment lies at its start, and
//! the stages take turns in the rest, unless they do so in [shared memory](crate::shared_memory). Each
//! stage carves its own buffers, so running those same functions on an arena that only counts gives
//! the size of the block.

mod budget;
mod model;
#[cfg(test)]
mod tests;

pub(crate) use budget::{Memory, take_memory};
pub use model::StageModel;
use vortica_device::Arena;

use crate::{
    Hash, Options, Result, check::Statement, commit, gkr, hash::Tree, reduction, whir, zerocheck,
};

/// The bytes that a proof takes, beyond its traces and its key.
#[derive(Clone, Copy)]
struct Needs {
    /// What lasts from the commitment to the end.
    lasting: usize,
    /// What the commitment needs besides, and then the largest later stage.
    commit: usize,
    stages: usize,
}

impl Needs {
    /// Those of `statement`, whose traces have so many `live` rows, if it keeps up to so many columns of its codeword.
    fn of<H: Hash>(
        statement: &Statement,
        live: &[usize],
        most_kept: usize,
        options: &Options,
    ) -> Result<Self> {
        let params = statement.params;
        let [mut lasting, mut scratch, stages] = [(); 3].map(|()| Arena::counting());
        let common = commit::Buffers::carve::<H>(
            &mut lasting,
            statement.stacked_widths()[0],
            most_kept,
            params,
        )?
        .with_scratch::<H>(&mut scratch, params, options)?;
        let constraints = Constraints::carve(&stages, statement, live, options)?.peak;
        let common = (&common.tree, common.keeps_all());
        let openings = Openings::carve(&stages, statement, common, constraints, options)?.peak;
        Ok(Self {
            lasting: lasting.used(),
            commit: scratch.used(),
            stages: constraints.max(openings),
        })
    }

    /// The size of one block for it all.
    fn total(self) -> usize {
        self.lasting + self.commit.max(self.stages)
    }
}

/// The buffers of GKR and of the zerocheck, which share their memory.
pub(crate) struct Constraints {
    pub gkr: gkr::Buffers,
    pub zerocheck: zerocheck::Buffers,
    pub peak: usize,
}

impl Constraints {
    /// `live` has each trace's rows before its padding.
    pub(crate) fn carve(
        arena: &Arena,
        statement: &Statement,
        live: &[usize],
        options: &Options,
    ) -> Result<Self> {
        let mut first = arena.clone();
        let mut second = arena.clone();
        let gkr = gkr::Buffers::carve(&mut first, statement, live, options)?;
        // Half of it, which leaves room for the zerocheck's other buffers.
        let spare_bytes = (first.used() - arena.used()) / 2;
        Ok(Self {
            gkr,
            zerocheck: zerocheck::Buffers::carve(&mut second, statement, spare_bytes, options)?,
            peak: first.used().max(second.used()),
        })
    }
}

/// The buffers of the reduction and of WHIR, which share their memory.
pub(crate) struct Openings {
    pub reduction: reduction::Buffers,
    pub whir: whir::Buffers,
    pub peak: usize,
}

impl Openings {
    /// The proof holds `spare_bytes` for the stages before in any case.
    pub(crate) fn carve(
        arena: &Arena,
        statement: &Statement,
        (common_tree, has_common_codeword): (&Tree, bool),
        spare_bytes: usize,
        options: &Options,
    ) -> Result<Self> {
        let mut first = arena.clone();
        let mut second = arena.clone();
        let recomputes = !has_common_codeword
            || statement
                .other_commitments()
                .any(|other| !other.has_codeword());
        let widths = statement.stacked_widths();
        Ok(Self {
            reduction: reduction::Buffers::carve(&mut first, statement, options)?,
            whir: whir::Buffers::carve(
                &mut second,
                statement.params,
                &widths,
                common_tree,
                recomputes,
                spare_bytes,
                options,
            )?,
            peak: first.used().max(second.used()),
        })
    }
}
