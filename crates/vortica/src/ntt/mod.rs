//! Reed-Solomon encoding, by an NTT that needs no permutation pass.

#[cfg(test)]
mod tests;

use itertools::Itertools;
use openvm_stark_backend::p3_field::{Field, PrimeCharacteristicRing, TwoAdicField};
use vortica_device::{Arena, Buffer, Grid, Ptr, shared_struct};

use crate::{
    Result,
    field::{F, Fp, reverse_bits},
    runtime::{File, Session, Unit, definitions, kernel_file},
    stack::{STACK_SOURCE, Segment, StackView},
};

pub(crate) const CODEWORD_SOURCE: File = kernel_file!("ntt/codeword.cuh");
/// Needs [`first_twiddles`] before it.
pub(crate) const RADIX16_SOURCE: File = kernel_file!("ntt/radix16.cuh");

const FILES: &[File] = &[
    STACK_SOURCE,
    CODEWORD_SOURCE,
    RADIX16_SOURCE,
    kernel_file!("ntt/ntt.cu"),
];

/// The kernels for small tiles, which serve any message, and for large ones, which save a tall one a pass.
pub(crate) static UNITS: [Unit; 2] = [
    Unit {
        name: "ntt_small_tiles",
        definitions: || definitions(LOG_WORDS[0]),
        files: FILES,
    },
    Unit {
        name: "ntt_large_tiles",
        definitions: || definitions(LOG_WORDS[1]),
        files: FILES,
    },
];
/// In each unit, a thread holds 2^this words.
const LOG_WORDS: [usize; 2] = [4, 5];

/// Small tiles would take a third pass for a message of 2^this words.
const LARGE_TILES_FROM: usize = 21;
/// A small tile has 2^this words. No run of the skip domain may be longer.
pub(crate) const LOG_TILE: usize = 12;

fn definitions(log_words: usize) -> String {
    definitions!(Codeword, Segment, StackView, NttPass, NttTwiddles)
        + &first_twiddles()
        + &format!("constexpr int LOG_WORDS = {log_words};\n")
}

shared_struct! {
    /// See `codeword.cuh`.
    pub(crate) struct Codeword {
        pub cells: Ptr<Fp>,
        pub width: u64,
        pub log_height: u32,
        pub log_stride: u32,
    }

    struct NttPass {
        pub codeword: Codeword,
        /// Where the first pass reads. Null for the others, which work in place.
        pub stack: StackView,
        pub twiddles: Ptr<Fp>,
        /// Null, or else the only tiles that the last pass finishes, and for each of all tiles whether it is one of them.
        pub tiles: Ptr<u32>,
        pub is_wanted: Ptr<u32>,
        pub tile_count: u32,
        /// The position of the first row of `codeword` in a longer one.
        pub first_position: u32,
        pub first_column: u32,
        pub log_message: u32,
        pub top: u32,
        pub levels: u32,
        pub l_skip: u32,
        /// 2^−l_skip
        pub inverse_run: Fp,
    }

    struct NttTwiddles {
        pub twiddles: Ptr<Fp>,
        pub root: Fp,
        pub log_count: u32,
    }
}

/// The twiddles of a DFT of size 16, as a C++ constant.
pub(crate) fn first_twiddles() -> String {
    let twiddle = |block| F::two_adic_generator(4).exp_u64(reverse_bits(block, 3) as u64);
    let words = (0..8).map(|block| format!("{{{}u}}", Fp::from(twiddle(block)).0));
    format!(
        "__constant__ Fp FIRST_TWIDDLES[] = {{{}}};\n",
        { words }.join(", ")
    )
}

/// The columns to encode: each has 2^`log_height` cells of `stack`.
pub(crate) struct Columns {
    pub stack: StackView,
    pub first: usize,
    pub log_height: usize,
    /// Runs of 2^this cells are evaluations on the skip domain. With 0, cells are coefficients.
    pub l_skip: usize,
}

/// The rows of a codeword that are computed.
#[derive(Clone, Copy)]
pub(crate) enum Rows<'a> {
    All,
    /// Whole cosets, which are the part with this number of a codeword of 2^`log_height` rows.
    Part {
        index: usize,
        log_height: usize,
    },
    /// Those of the tree's leaves with these indices, and some that share their tiles. The others get any value.
    Leaves(&'a [u32]),
}

/// Room for the codewords of `width` columns.
#[derive(Clone)]
pub(crate) struct Encoded {
    pub cells: Buffer<Fp>,
    pub width: usize,
    pub log_height: usize,
}

impl Encoded {
    pub(crate) fn carve(arena: &mut Arena, width: usize, log_height: usize) -> Result<Self> {
        Ok(Self {
            cells: arena.take(Self::words(width, log_height))?,
            width,
            log_height,
        })
    }

    pub(crate) fn words(width: usize, log_height: usize) -> usize {
        (width << log_stride(log_height)).next_multiple_of(1 << LOG_TILE)
    }

    pub(crate) fn view(&self) -> Codeword {
        Codeword {
            cells: self.cells.ptr(),
            width: self.width as u64,
            log_height: self.log_height as u32,
            log_stride: log_stride(self.log_height) as u32,
        }
    }

    /// The first `width` columns.
    pub(crate) fn narrowed(&self, width: usize) -> Self {
        Self {
            width,
            ..self.clone()
        }
    }

    /// Fills this with these `rows` of the codewords of `columns`.
    pub(crate) fn encode(&self, session: &Session, columns: &Columns, rows: Rows) -> Result<()> {
        self.encode_with(
            session,
            columns,
            rows,
            columns.log_height >= LARGE_TILES_FROM,
        )
    }

    /// The same in large tiles or small. Large ones need a message of 2^19 words or more.
    fn encode_with(
        &self,
        session: &Session,
        columns: &Columns,
        rows: Rows,
        large_tiles: bool,
    ) -> Result<()> {
        let unit = &UNITS[usize::from(large_tiles)];
        let log_words = LOG_WORDS[usize::from(large_tiles)];
        let log_tile = 4 + 2 * log_words;
        let most_levels = if large_tiles {
            2 * log_words
        } else {
            session.options.tuning.ntt_levels
        };
        let words = Self::words(self.width, self.log_height);
        assert!(words <= self.cells.len() && columns.l_skip <= LOG_TILE);
        let (first_position, log_whole) = match rows {
            Rows::Part { index, log_height } => (index << self.log_height, log_height),
            _ => (0, self.log_height),
        };
        let twiddles = twiddles(session, log_whole.max(LOG_TILE) - 1)?;
        let wanted = match rows {
            Rows::Leaves(indices) if columns.log_height > log_tile => {
                Some(self.tiles_of(session, indices, log_tile)?)
            }
            _ => None,
        };
        let mut pass = NttPass {
            codeword: self.view(),
            stack: columns.stack,
            twiddles: twiddles.ptr(),
            tiles: wanted
                .as_ref()
                .map_or(Ptr::null(), |[tiles, _]| tiles.ptr()),
            is_wanted: wanted
                .as_ref()
                .map_or(Ptr::null(), |[_, flags]| flags.ptr()),
            tile_count: wanted.as_ref().map_or(0, |[tiles, _]| tiles.len() as u32),
            first_position: first_position as u32,
            first_column: columns.first as u32,
            log_message: columns.log_height as u32,
            top: columns.log_height as u32,
            levels: 0,
            l_skip: columns.l_skip as u32,
            inverse_run: F::from_usize(1 << columns.l_skip).inverse().into(),
        };
        let mut grid = Grid {
            blocks: words >> log_tile,
            threads: 16 << log_words,
            shared_bytes: size_of::<Fp>() << log_tile,
        };
        loop {
            let (kernel, levels) = match (pass.top as usize).saturating_sub(log_tile) {
                0 => ("ntt_last", pass.top),
                above => (
                    "ntt_strided",
                    above.div_ceil(above.div_ceil(most_levels)) as u32,
                ),
            };
            pass.levels = levels;
            if wanted.is_some() && levels == pass.top {
                grid.blocks = self.width * pass.tile_count as usize;
            }
            // SAFETY: the grid has one block for each tile of `cells`; the table has a twiddle for
            // every two positions; and the stack reads as zero past its end.
            unsafe { session.launch(unit, kernel, grid, &pass) }?;
            pass.top -= levels;
            pass.stack.segments = Ptr::null();
            if pass.top == 0 {
                return Ok(());
            }
        }
    }

    /// The tiles of 2^`log_tile` rows that hold the leaves at `indices`, and for each of all tiles whether it does.
    fn tiles_of(
        &self,
        session: &Session,
        indices: &[u32],
        log_tile: usize,
    ) -> Result<[Buffer<u32>; 2]> {
        let k = session.params.k_whir();
        let mut flags = vec![0; 1 << (self.log_height - log_tile)];
        for &index in indices {
            let first = reverse_bits(index as usize, self.log_height - k) << k;
            flags[first >> log_tile..(first + (1 << k)).div_ceil(1 << log_tile)].fill(1);
        }
        let tiles = flags
            .iter()
            .positions(|&flag| flag == 1)
            .map(|it| it as u32);
        Ok([
            session.stream.table(&tiles.collect_vec())?,
            session.stream.table(&flags)?,
        ])
    }
}

fn log_stride(log_height: usize) -> usize {
    match log_height {
        LOG_TILE.. => log_height,
        short => short.max(1).next_multiple_of(4),
    }
}

/// A table of at least 2^`log_count` twiddles. Each table is a prefix of every longer one.
fn twiddles(session: &Session, log_count: usize) -> Result<Buffer<Fp>> {
    let mut longest = session.runtime.twiddles.lock();
    if let Some(table) = longest.as_ref().filter(|t| t.len() >> log_count != 0) {
        return Ok(table.clone());
    }
    let table = session.runtime.device.alloc(1 << log_count)?;
    let params = NttTwiddles {
        twiddles: table.ptr(),
        root: F::two_adic_generator(log_count + 1).into(),
        log_count: log_count as u32,
    };
    // SAFETY: the kernel writes the table's 2^log_count words.
    unsafe {
        session.launch(
            &UNITS[0],
            "ntt_twiddles",
            session.threads(table.len()),
            &params,
        )
    }?;
    // Other streams may read the table as soon as the lock is free.
    session.stream.synchronize()?;
    Ok(longest.insert(table).clone())
}
