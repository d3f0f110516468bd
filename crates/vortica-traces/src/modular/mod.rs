//! The traces of modular, Fp2 and Weierstrass instructions, from their records. One thread makes one row,
//! and counts its lookups.

mod program;

use std::any::Any;

use num_bigint::BigUint;
use openvm_algebra_circuit::modular_chip::ModularIsEqualAir;
use openvm_circuit::arch::{DEFAULT_BLOCK_SIZE as BLOCK, MemoryConfig};
use openvm_ecc_circuit::WeierstrassAir;
use openvm_stark_backend::p3_air::BaseAir;
use openvm_stark_sdk::config::baby_bear_poseidon2::F;
use vortica::kernels;
use vortica_device::{Device, Error, Module, Ptr, SharedStruct, Source, shared_struct};

use self::program::{Program, Tables};
use crate::{
    context::{self, Columns, Context, Trace},
    lookups::{self, LookupTables, Lookups},
};

/// The words of the widest operand.
const MAX_WORDS: usize = 12;

shared_struct! {
    struct ModularRows {
        pub trace: Columns,
        pub records: Ptr<u32>,
        pub tables: LookupTables,
        pub program: Tables,
        pub modulus: [u32; MAX_WORDS],
        pub rows: u32,
        pub record_words: u32,
        /// The operands that an instruction reads, and the words of each.
        pub reads: u32,
        pub operand_words: u32,
        /// The words of a number: half an operand if that is a point or in Fp2.
        pub words: u32,
        pub width: u32,
    }
}

pub(crate) fn source() -> Result<Source, vortica::Error> {
    let text = [
        kernels::prelude()?,
        context::prelude(),
        lookups::prelude(),
        program::definitions(),
        ModularRows::cpp_definition(),
        include_str!("residues.cuh").into(),
        include_str!("expression.cu").into(),
        include_str!("is_equal.cu").into(),
    ];
    Ok(Source {
        name: "modular_traces".into(),
        text: text.concat(),
    })
}

/// Makes the traces of one AIR.
pub struct ModularTracer {
    module: Module,
    /// The program of the AIR's field expression, or `None` for a comparison.
    program: Option<Program>,
    /// The kernel's parameters, without their pointers.
    params: ModularRows,
}

impl ModularTracer {
    /// `None` if `air` is of another kind, or beyond the kernels, as one with an even modulus is.
    pub fn new(
        device: &Device,
        config: &MemoryConfig,
        air: &dyn Any,
    ) -> Result<Option<Self>, vortica::Error> {
        let Some((program, params)) = describe(air) else {
            return Ok(None);
        };
        Ok(Some(Self {
            module: context::load(device, source()?)?,
            program,
            params: ModularRows {
                tables: LookupTables::new(config),
                ..params
            },
        }))
    }

    pub(crate) fn record_words(air: &dyn Any) -> Option<usize> {
        describe(air).map(|(_, params)| params.record_words as usize)
    }

    /// The bytes of one record.
    pub fn record_bytes(&self) -> usize {
        self.params.record_words as usize * size_of::<u32>()
    }

    /// The trace of `records`, the contents of a `DenseRecordArena` that is not empty.
    pub fn trace(
        &self,
        context: &mut Context,
        records: &[u8],
        lookups: &Lookups,
    ) -> vortica_device::Result<Trace> {
        let words = bytemuck::try_cast_slice::<u8, u32>(records).ok();
        let fits = records.len().is_multiple_of(self.record_bytes())
            && lookups.range.len() >= 2 << self.params.tables.range_bits
            && lookups.byte_pairs.len() >= 1 << 16;
        let words = words
            .filter(|_| fits)
            .ok_or_else(|| Error::Misuse("records or lookup tables of another AIR".into()))?;
        let rows = records.len() / self.record_bytes();
        let trace = context.trace(rows, self.params.width as usize)?;
        let mut params = ModularRows {
            trace: trace.columns(),
            records: context.upload(words)?.ptr(),
            tables: self.params.tables.at(lookups),
            rows: rows as u32,
            ..self.params
        };
        let kernel = match &self.program {
            Some(program) => {
                params.program = program.upload(context.stream)?;
                format!("expression_rows_{}", params.words)
            }
            None => "is_equal_rows".into(),
        };
        let grid = lookups::grid(trace.height);
        // SAFETY: the layouts of records and rows are the AIR's, and the kernels count no lookup that is
        // outside its table.
        unsafe { context.launch((&self.module, &kernel), grid, &params) }?;
        Ok(trace)
    }
}

type Description = Option<(Option<Program>, ModularRows)>;

fn describe(air: &dyn Any) -> Description {
    let kinds = [
        arithmetic::<2, 8>,
        arithmetic::<2, 12>,
        arithmetic::<2, 16>,
        arithmetic::<2, 24>,
        arithmetic::<1, 16>,
        arithmetic::<1, 24>,
        comparison::<8, 32>,
        comparison::<12, 48>,
    ];
    kinds.iter().find_map(|kind| kind(air))
}

/// Modular and Fp2 AIRs have the type of a curve's with two operands.
fn arithmetic<const READS: usize, const WORDS: usize>(air: &dyn Any) -> Description {
    let air = air.downcast_ref::<WeierstrassAir<READS, WORDS, BLOCK>>()?;
    let expr = &air.core.expr;
    // The pc and the time; three words for each register; a time for each word read; a time and the old
    // value for each word written. Then the opcode in one byte, and the operands.
    let accesses = 2 + 3 * (READS + 1) + READS * WORDS + 2 * WORDS;
    let params = ModularRows {
        modulus: to_words(&expr.prime),
        record_words: (accesses + 1 + READS * WORDS) as u32,
        reads: READS as u32,
        operand_words: WORDS as u32,
        words: (expr.num_limbs / BLOCK) as u32,
        width: BaseAir::<F>::width(air) as u32,
        ..bytemuck::Zeroable::zeroed()
    };
    let is_whole = expr.num_input * expr.num_limbs == READS * WORDS * BLOCK;
    Some((
        Some(Program::compile(&air.core).filter(|_| is_whole)?),
        params,
    ))
}

fn comparison<const WORDS: usize, const BYTES: usize>(air: &dyn Any) -> Description {
    let air = air.downcast_ref::<ModularIsEqualAir<WORDS, BLOCK, BYTES>>()?;
    let modulus = BigUint::from_bytes_le(&air.core.modulus_limbs.map(|limb| limb as u8));
    // As above, but the one word written is a register.
    let accesses = 2 + 3 * 2 + 2 * WORDS + 3;
    let params = ModularRows {
        modulus: to_words(&modulus),
        record_words: (accesses + 1 + 2 * WORDS) as u32,
        reads: 2,
        operand_words: WORDS as u32,
        words: WORDS as u32,
        width: BaseAir::<F>::width(air) as u32,
        ..bytemuck::Zeroable::zeroed()
    };
    Some((None, params))
}

/// The low words of `value`.
fn to_words(value: &BigUint) -> [u32; MAX_WORDS] {
    let mut digits = value.iter_u32_digits();
    std::array::from_fn(|_| digits.next().unwrap_or(0))
}
