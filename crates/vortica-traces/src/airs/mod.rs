//! The AIRs whose kernels are fixed: all but those of memory and of modular arithmetic. One thread makes one row from
//! a record, and counts its lookups. `vortica-executor` states what each record holds.

mod table;

use openvm_circuit_primitives::encoder::Encoder;
use openvm_sha2_air::{SHA256_K, SHA512_K};
use vortica::kernels;
use vortica_device::{Buffer, Device, Module, Ptr, SharedStruct, shared_struct};

pub(crate) use self::table::{Entry, Source, Table};
use crate::{
    context::{self, Columns, Context, Trace},
    lookups::{self, LookupTables},
};

/// A thread makes several rows once a trace has more than so many, so that its block's cache of counts is used more
/// often. A shorter trace needs all its threads to fill the card.
const ROWS_AT_ONCE: usize = 1 << 18;
const MOST_ROWS_PER_THREAD: usize = 16;

shared_struct! {
    struct Rows {
        pub trace: Columns,
        pub tables: LookupTables,
        pub records: Ptr<u32>,
        /// For hints, the rows before each record, and then the number of all rows.
        pub first_rows: Ptr<u32>,
        /// For SHA-2's rounds, see [`sha_constants`].
        pub constants: Ptr<u64>,
        pub record_count: u32,
        pub record_words: u32,
        pub width: u32,
        pub rows_per_thread: u32,
    }
}

/// The kernels that are compiled together. A config takes only those of its extensions.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    System,
    Rv32,
    Int256,
    Hashes,
}

impl Unit {
    pub const ALL: [Self; 4] = [Self::System, Self::Rv32, Self::Int256, Self::Hashes];

    pub fn source(self) -> Result<vortica_device::Source, vortica::Error> {
        const INTEGERS: &str = include_str!("integers.cuh");
        let (name, files): (_, &[&str]) = match self {
            Self::System => ("system_traces", &[include_str!("system.cu")]),
            Self::Rv32 => (
                "rv32_traces",
                &[
                    INTEGERS,
                    include_str!("arithmetic.cu"),
                    include_str!("jumps.cu"),
                    include_str!("loads.cu"),
                ],
            ),
            Self::Int256 => ("int256_traces", &[INTEGERS, include_str!("int256.cu")]),
            Self::Hashes => (
                "hash_traces",
                &[
                    include_str!("keccak.cu"),
                    include_str!("sha2.cuh"),
                    include_str!("sha2.cu"),
                ],
            ),
        };
        let text = [
            kernels::prelude()?,
            context::prelude(),
            lookups::prelude(),
            Rows::cpp_definition(),
            include_str!("rows.cuh").into(),
            files.concat(),
        ];
        Ok(vortica_device::Source {
            name: name.into(),
            text: text.concat(),
        })
    }
}

/// Makes the traces of one AIR.
pub(crate) struct FixedTracer {
    pub entry: &'static Entry,
    module: Module,
}

impl FixedTracer {
    /// Starts to compile the kernels, which [`wait`](Self::wait) waits for.
    pub fn new(device: &Device, entry: &'static Entry) -> Result<Self, vortica::Error> {
        let module = device.compile(entry.unit.source()?, vortica_device::Priority::Needed);
        Ok(Self { entry, module })
    }

    pub fn wait(&self) -> vortica_device::Result<()> {
        self.module.wait().map(drop)
    }

    /// The trace of the `words` of the AIR's source, of which the device has a `copy`. A lookup table has no words.
    pub fn trace(
        &self,
        context: &mut Context,
        tables: LookupTables,
        words: &[u32],
        copy: &Buffer<u32>,
    ) -> vortica_device::Result<Trace> {
        let mut params = Rows {
            tables,
            records: copy.ptr(),
            width: self.entry.width as u32,
            ..bytemuck::Zeroable::zeroed()
        };
        let mut whole_records = |each: usize| {
            params.record_words = each as u32;
            params.record_count = (words.len() / each) as u32;
            let is_whole = words.len().is_multiple_of(each);
            is_whole
                .then_some(words.len() / each)
                .ok_or_else(other_records)
        };
        let rows = match self.entry.source {
            Source::Records(each) => whole_records(each)?,
            Source::Frequencies => whole_records(1)?,
            Source::Ends => whole_records(4)?,
            Source::Rounds { rows, words, .. } => {
                let count = whole_records(words)?;
                params.constants = context.stream.table(&sha_constants(rows))?.ptr();
                rows * count
            }
            Source::Hints => {
                let first_rows = first_rows_of_hints(words).ok_or_else(other_records)?;
                params.record_count = first_rows.len() as u32 - 1;
                params.first_rows = context.upload(&first_rows)?.ptr();
                first_rows[first_rows.len() - 1] as usize
            }
            Source::Counts(Table::Range) => tables.range_rows(),
            Source::Counts(Table::BytePairs) => lookups::BYTE_PAIRS,
            Source::Counts(Table::Tuples) => tables.tuple_rows(),
        };
        let trace = context.trace(rows, self.entry.width)?;
        let rows_per_thread = (trace.height / ROWS_AT_ONCE).clamp(1, MOST_ROWS_PER_THREAD);
        params.trace = trace.columns();
        params.rows_per_thread = rows_per_thread as u32;
        let grid = lookups::grid(trace.height / rows_per_thread);
        for kernel in self.entry.kernels {
            // SAFETY: the trace has the width that the kernel writes, the records are whole, and no lookup outside
            // its table is counted.
            unsafe { context.launch((&self.module, kernel), grid, &params) }?;
        }
        Ok(trace)
    }
}

fn other_records() -> vortica_device::Error {
    vortica_device::Error::Misuse("records of another AIR".into())
}

/// The rows before each of these records of hints, and then the number of all.
fn first_rows_of_hints(mut records: &[u32]) -> Option<Vec<u32>> {
    let mut first_rows = vec![0];
    let mut rows = 0;
    while let Some(&count) = records.first() {
        records = records.get(table::HINT_HEAD_WORDS + table::HINT_ROW_WORDS * count as usize..)?;
        rows += count;
        first_rows.push(rows);
    }
    Some(first_rows)
}

/// The constants of the rounds of the SHA-2 that has so many `block_rows`. After those comes, for each place in a block
/// and for padding, the columns that encode it, in two bits each. Keccak's rounds need none.
fn sha_constants(block_rows: usize) -> Vec<u64> {
    let rounds = [SHA256_K.map(u64::from).to_vec(), SHA512_K.to_vec()];
    let Some(mut constants) = rounds.into_iter().find(|it| it.len() / 4 + 1 == block_rows) else {
        return Vec::new();
    };
    let encoder = Encoder::new(block_rows + 1, 2, false);
    constants.extend((0..=block_rows).map(|place| {
        let columns = encoder.get_flag_pt(place).into_iter().rev();
        columns.fold(0, |packed, column| packed << 2 | u64::from(column))
    }));
    constants
}
