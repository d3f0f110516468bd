//! Reed-Solomon encoding, by an NTT that needs no permutation pass.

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

pub(crate) static UNIT: Unit = Unit {
    name: "ntt",
    definitions: || {
        definitions!(Codeword, Segment, StackView, NttPass, NttTwiddles) + &first_twiddles()
    },
    files: &[
        STACK_SOURCE,
        CODEWORD_SOURCE,
        RADIX16_SOURCE,
        kernel_file!("ntt/ntt.cu"),
    ],
};

/// A block transforms 2^this words. No run of the skip domain may be longer.
pub(crate) const LOG_TILE: usize = 12;
/// A tile with its padding.
const SHARED_WORDS: usize = (1 << LOG_TILE) * 19 / 16;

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
            blocks: words >> LOG_TILE,
            threads: 256,
            shared_bytes: SHARED_WORDS * size_of::<Fp>(),
        };
        loop {
            let (kernel, levels) = match (pass.top as usize).saturating_sub(LOG_TILE) {
                0 => ("ntt_last", pass.top),
                above => (
                    "ntt_strided",
                    ((above - 1) % session.options.tuning.ntt_levels + 1) as u32,
                ),
            };
            pass.levels = levels;
            // SAFETY: the grid has one block for each tile of `cells`; the table has a twiddle for
            // every two positions; and the stack reads as zero past its end.
            unsafe { session.launch(&UNIT, kernel, grid, &pass) }?;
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
    unsafe { session.launch(&UNIT, "ntt_twiddles", session.threads(table.len()), &params) }?;
    // Other streams may read the table as soon as the lock is free.
    session.stream.synchronize()?;
    Ok(longest.insert(table).clone())
}
