//! The four AIRs of deferrals: the guest's calls, the outputs that it reads, the permutations that both look up, and the table of
//! circuits. `vortica-executor` states what the records of the first two hold.

use openvm_deferral_circuit::count::DeferralCircuitCountAir;
use openvm_stark_backend::{AirRef, AnyAir};
use openvm_stark_sdk::config::baby_bear_poseidon2::BabyBearPoseidon2Config as SC;
use vortica::kernels;
use vortica_device::{Device, Error, Module, Ptr, SharedStruct, Source, shared_struct};

use crate::{
    context::{self, Columns, Context, Trace, threads},
    lookups::{self, LookupTables},
    poseidon2::{Inputs, Poseidon2Tracer},
};

/// A part of each AIR's name, and its columns.
const CALLS: (&str, usize) = ("DeferralCallCoreAir", 334);
const OUTPUTS: (&str, usize) = ("DeferralOutputAir", 159);
const CIRCUITS: (&str, usize) = ("DeferralCircuitCountAir", 3);
const PERMUTATIONS: (&str, usize) = ("DeferralPoseidon2Air", 301);

const CALL_WORDS: usize = 110;
/// An output's record has a head, which has the number of its rows at this place, and then words for each row but the first.
const OUTPUT_HEAD_WORDS: usize = 20;
const PLACE_OF_ROWS: usize = 5;
const OUTPUT_ROW_WORDS: usize = 6;

/// The columns of counts in the trace of permutations: for the first half of a result, and for the second.
const COMPRESS_BUS: u32 = 0;
const CAPACITY_BUS: u32 = 1;

shared_struct! {
    struct Deferrals {
        pub tables: LookupTables,
        pub calls: Columns,
        pub outputs: Columns,
        pub circuits: Columns,
        pub call_records: Ptr<u32>,
        pub output_records: Ptr<u32>,
        /// The rows before each output.
        pub first_rows: Ptr<u32>,
        /// How often each circuit is named.
        pub uses: Ptr<u32>,
        /// The states on each of Poseidon2's buses. The first has two for each call, and then the last of each output.
        pub compressed: Ptr<u32>,
        pub absorbed: Ptr<u32>,
        pub call_count: u32,
        pub output_count: u32,
        pub circuit_count: u64,
    }
}

pub(crate) fn source() -> Result<Source, vortica::Error> {
    let text = [
        kernels::poseidon2_prelude()?,
        context::prelude(),
        lookups::prelude(),
        format!(
            "constexpr u32 CALL_WORDS = {CALL_WORDS}, OUTPUT_HEAD_WORDS = {OUTPUT_HEAD_WORDS}, OUTPUT_ROW_WORDS = {OUTPUT_ROW_WORDS};\n"
        ),
        Deferrals::cpp_definition(),
        include_str!("deferrals.cu").into(),
    ];
    Ok(Source {
        name: "deferral_traces".into(),
        text: text.concat(),
    })
}

fn is(air: &dyn AnyAir<SC>, (name, width): (&str, usize)) -> bool {
    air.name().contains(name) && air.common_main_width() == width
}

/// Makes the traces of a config's deferrals.
pub(crate) struct DeferralTracer {
    module: Module,
    poseidon2: Poseidon2Tracer,
    circuit_count: usize,
    /// The numbers in the key of the AIRs of calls, outputs, circuits and permutations.
    pub airs: [usize; 4],
}

impl DeferralTracer {
    /// `None` unless a config's `airs` have those of deferrals.
    pub fn new(device: &Device, airs: &[AirRef<SC>]) -> Result<Option<Self>, vortica::Error> {
        let find = |wanted| airs.iter().position(|air| is(air.as_ref(), wanted));
        let [
            Some(calls),
            Some(outputs),
            Some(circuits),
            Some(permutations),
        ] = [CALLS, OUTPUTS, CIRCUITS, PERMUTATIONS].map(find)
        else {
            return Ok(None);
        };
        let table: Option<&DeferralCircuitCountAir> = airs[circuits].as_any().downcast_ref();
        let table = table.ok_or_else(|| context::unknown_air(CIRCUITS.0, CIRCUITS.1))?;
        Ok(Some(Self {
            module: context::load(device, source()?)?,
            poseidon2: Poseidon2Tracer::new(device, PERMUTATIONS.1, 2)?,
            circuit_count: table.num_deferral_circuits,
            airs: [calls, outputs, circuits, permutations],
        }))
    }

    /// The most words of records for each row of `air`, if it is that of calls or of outputs.
    pub fn record_words(air: &dyn AnyAir<SC>) -> Option<usize> {
        let kinds = [(CALLS, CALL_WORDS), (OUTPUTS, OUTPUT_HEAD_WORDS)];
        let found = kinds.into_iter().find(|&(wanted, _)| is(air, wanted));
        found.map(|(_, words)| words)
    }

    /// Queues the traces that have rows, from the records of all AIRs. Each comes with its AIR's number.
    pub fn trace(
        &self,
        context: &mut Context,
        tables: LookupTables,
        by_air: &[&[u32]],
    ) -> vortica_device::Result<Vec<(usize, Trace)>> {
        let [calls_air, outputs_air, circuits_air, permutations_air] = self.airs;
        let call_records = by_air[calls_air];
        let output_records = by_air[outputs_air];
        let (first_rows, output_rows) = first_rows(output_records)
            .filter(|_| call_records.len().is_multiple_of(CALL_WORDS))
            .ok_or_else(|| Error::Misuse("records of another AIR".into()))?;
        let call_count = call_records.len() / CALL_WORDS;
        let output_count = first_rows.len();

        let calls = context.zeroed_trace(call_count, CALLS.1)?;
        let outputs = context.zeroed_trace(output_rows, OUTPUTS.1)?;
        let circuits = context.trace(self.circuit_count, CIRCUITS.1)?;
        let compressed = context.buffer(16 * (2 * call_count + output_count))?;
        let absorbed = context.buffer(16 * (output_rows - output_count))?;
        let params = Deferrals {
            tables,
            calls: calls.columns(),
            outputs: outputs.columns(),
            circuits: circuits.columns(),
            call_records: context.upload(call_records)?.ptr(),
            output_records: context.upload(output_records)?.ptr(),
            first_rows: context.upload(&first_rows)?.ptr(),
            uses: context.zeros(circuits.height)?.ptr(),
            compressed: compressed.ptr(),
            absorbed: absorbed.ptr(),
            call_count: call_count as u32,
            output_count: output_count as u32,
            circuit_count: self.circuit_count as u64,
        };
        let module = &self.module;
        // SAFETY: the buffers were sized by these records, and the program was checked to name only the config's circuits.
        unsafe {
            context.launch((module, "calls"), lookups::grid(call_count.max(1)), &params)?;
            context.launch(
                (module, "outputs"),
                lookups::grid(output_count.max(1)),
                &params,
            )?;
            context.launch((module, "circuits"), threads(circuits.height), &params)?;
        }

        let mut traces = Vec::new();
        traces.extend((call_count > 0).then_some((calls_air, calls)));
        traces.extend((output_count > 0).then_some((outputs_air, outputs)));
        if !traces.is_empty() {
            let lists = [
                Inputs::in_buffer(&compressed, 16, COMPRESS_BUS),
                Inputs::in_buffer(&absorbed, 16, CAPACITY_BUS),
            ];
            traces.push((permutations_air, self.poseidon2.trace(context, &lists, 1)?));
        }
        traces.extend((self.circuit_count > 0).then_some((circuits_air, circuits)));
        Ok(traces)
    }
}

/// The rows before each of these records of outputs, and the number of all. `None` unless the records are whole.
fn first_rows(mut records: &[u32]) -> Option<(Vec<u32>, usize)> {
    let mut first_rows = Vec::new();
    let mut all = 0;
    while !records.is_empty() {
        let rows = *records.get(PLACE_OF_ROWS)? as usize;
        records = records.get(OUTPUT_HEAD_WORDS + OUTPUT_ROW_WORDS * rows.checked_sub(1)?..)?;
        first_rows.push(all as u32);
        all += rows;
    }
    Some((first_rows, all))
}
