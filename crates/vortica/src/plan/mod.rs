//! The memory plan of a proof.
//!
//! A proof takes one block before its first launch. The common commitment lies at its start, and
//! the stages take turns in the rest. Each stage carves its own buffers, so running those same
//! functions on an arena that only counts gives the size of the block.

mod budget;
#[cfg(test)]
mod tests;

pub(crate) use budget::take_memory;
use vortica_device::Arena;

use crate::{
    Options, Result, check::Statement, commit, gkr, hash::Tree, reduction, whir, zerocheck,
};

/// The bytes that proving `statement` takes, beyond its traces and its key.
fn proof_bytes(statement: &Statement, options: &Options) -> Result<usize> {
    let mut arena = Arena::counting();
    let width = statement.stacked_widths()[0];
    let (common, commit_peak) =
        commit::Buffers::carve(&mut arena, width, statement.params, options)?;
    let constraints = Constraints::carve(&arena, statement, options)?.peak;
    let openings = Openings::carve(
        &arena,
        statement,
        &common.tree,
        options.keep_codeword,
        options,
    )?
    .peak;
    Ok(commit_peak.max(constraints).max(openings))
}

/// The buffers of GKR and of the zerocheck, which share their memory.
pub(crate) struct Constraints {
    pub gkr: gkr::Buffers,
    pub zerocheck: zerocheck::Buffers,
    pub peak: usize,
}

impl Constraints {
    pub(crate) fn carve(arena: &Arena, statement: &Statement, options: &Options) -> Result<Self> {
        let mut first = arena.clone();
        let mut second = arena.clone();
        let gkr = gkr::Buffers::carve(&mut first, statement, options)?;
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
    pub(crate) fn carve(
        arena: &Arena,
        statement: &Statement,
        common_tree: &Tree,
        has_common_codeword: bool,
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
                options,
            )?,
            peak: first.used().max(second.used()),
        })
    }
}
