//! Launches of `sponge.cu`, which hashes a codeword some columns at a time.

use bytemuck::Zeroable;
use vortica_device::{Arena, Buffer, Grid};

use super::{
    Hash, Tree,
    launch::{Absorb, HashLeaves, SpongeLanes, THREADS, has_doubles},
};
use crate::{
    Result,
    field::Fp,
    ntt::{Codeword, Encoded, LOG_TILE},
    runtime::Session,
};

/// The columns of one block.
pub(crate) const RATE: usize = 8;

/// The sponges of one part of a codeword's rows, which take its columns a batch at a time.
pub(crate) struct Sponges {
    /// Room for a batch of whole blocks. The rate lies in the first of them, once that is absorbed.
    pub batch: Encoded,
    capacity: Buffer<Fp>,
}

impl Sponges {
    /// For 2^`log_rows` rows, which are a tile or more, and batches of so many `blocks`.
    pub(crate) fn carve(arena: &mut Arena, blocks: usize, log_rows: usize) -> Result<Self> {
        assert!(log_rows >= LOG_TILE && blocks > 0);
        Ok(Self {
            batch: Encoded::carve(arena, blocks * RATE, log_rows)?,
            capacity: arena.take(RATE << log_rows)?,
        })
    }

    /// Absorbs `columns`, which are those from `first` on of a codeword of more than one block and `width` in all. After
    /// the last of them it makes the leaves of `tree`. `part` numbers the sponges' rows in the codeword, and `columns` has
    /// either only those or all.
    pub(crate) fn absorb<H: Hash>(
        &self,
        session: &Session,
        columns: &Encoded,
        (first, width): (usize, usize),
        part: usize,
        tree: &Tree,
    ) -> Result<()> {
        let has_doubles = has_doubles(
            session,
            1 << (self.batch.log_height - session.params.k_whir()),
        );
        self.absorb_with::<H>(session, columns, (first, width), part, tree, has_doubles)
    }

    /// The same, with or without half the warps in doubles.
    pub(super) fn absorb_with<H: Hash>(
        &self,
        session: &Session,
        columns: &Encoded,
        (first, width): (usize, usize),
        part: usize,
        tree: &Tree,
        has_doubles: bool,
    ) -> Result<()> {
        let log_rows = self.batch.log_height;
        let first_row = (part << log_rows) % (1 << columns.log_height);
        let last_block = (width - 1) / RATE * RATE;
        let absorbed = columns.width.min(last_block - first);
        assert!(last_block > 0 && absorbed.is_multiple_of(RATE) && log_rows <= columns.log_height);
        let sponges = SpongeLanes {
            rate: self.batch.cells.ptr(),
            capacity: self.capacity.ptr(),
        };
        if absorbed > 0 {
            let params = Absorb {
                cells: columns.cells.ptr().add(first_row),
                stride: 1 << columns.log_height,
                sponges,
                log_rows: log_rows as u32,
                blocks: (absorbed / RATE) as u32,
                next_width: RATE.min(width - first - absorbed) as u32,
                resumes: (first > 0).into(),
                has_doubles: has_doubles.into(),
            };
            let grid = Grid {
                blocks: (1 << log_rows) / THREADS,
                threads: THREADS as u32,
                shared_bytes: 0,
            };
            let kernel = session
                .runtime
                .module(H::unit())?
                .kernel("absorb_columns")?;
            // SAFETY: there is a thread for each row of the sponges, and the columns have those rows, as asserted.
            unsafe { session.stream.launch_yielding(&kernel, grid, &params) }?;
        }
        if absorbed == columns.width {
            return Ok(());
        }
        let log_leaf_rows = session.params.k_whir();
        let params = HashLeaves {
            codeword: Codeword {
                cells: columns
                    .cells
                    .ptr()
                    .add((absorbed << columns.log_height) + first_row),
                width: (columns.width - absorbed) as u64,
                log_height: log_rows as u32,
                log_stride: columns.log_height as u32,
            },
            sponges,
            log_leaf_rows: log_leaf_rows as u32,
            has_doubles: has_doubles.into(),
            first_leaf: (part << (log_rows - log_leaf_rows)) as u32,
            ..Zeroable::zeroed()
        };
        tree.hash_leaves::<H>(session, params, "hash_leaves_of_sponges", true)
    }
}
