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

    /// Fills this with the codewords of `columns`.
    pub(crate) fn encode(&self, session: &Session, columns: &Columns) -> Result<()> {
        self.encode_with(session, columns, columns.log_height >= LARGE_TILES_FROM)
    }

    /// Fills this with the codewords of `columns`, in large tiles or small. Large ones need a message of 2^19 words or
    /// more.
    fn encode_with(&self, session: &Session, columns: &Columns, large_tiles: bool) -> Result<()> {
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
        let twiddles = twiddles(session, self.log_height.max(LOG_TILE) - 1)?;
        let mut pass = NttPass {
            codeword: self.view(),
            stack: columns.stack,
            twiddles: twiddles.ptr(),
            first_column: columns.first as u32,
            log_message: columns.log_height as u32,
            top: columns.log_height as u32,
            levels: 0,
            l_skip: columns.l_skip as u32,
            inverse_run: F::from_usize(1 << columns.l_skip).inverse().into(),
        };
        let grid = Grid {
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
