//! What a config's chips say of its AIRs, for the threads that have no chips.

use openvm_circuit::arch::{
    CONNECTOR_AIR_ID, PROGRAM_AIR_ID, VmBuilder, VmCircuitConfig, VmExecutionConfig,
    instructions::program::Program,
};
use openvm_sdk_config::{SdkVmConfig, SdkVmCpuBuilder};
use openvm_stark_backend::{keygen::types::MultiStarkProvingKey, prover::MatrixDimensions};
use vortica_traces::SegmentTracer;

use super::{
    native::NativeConfig,
    phantoms::Phantoms,
    traces::{ArenaShape, BUILD},
};
use crate::{Error, F, SC, StockEngine, error::attempt};

/// The rows of the connector: a segment's start and its end.
const CONNECTOR_ROWS: u32 = 2;

pub(crate) struct Layout {
    /// The AIR of each of the config's executors.
    executor_airs: Vec<usize>,
    /// By AIR, the height of a trace that does not grow. The program's is 0 here.
    pub fixed_heights: Vec<Option<u32>>,
    /// What the native executor needs.
    pub native: NativeConfig,
    pub phantoms: Phantoms,
    /// The shape of each AIR's arena, with no rows.
    shapes: Vec<ArenaShape>,
}

impl Layout {
    pub fn new(config: &SdkVmConfig, pk: &MultiStarkProvingKey<SC>) -> Result<Self, Error> {
        let airs = attempt(BUILD, || VmCircuitConfig::<SC>::create_airs(config))?;
        let record_words = Vec::from_iter(
            airs.ext_airs()
                .iter()
                .map(|air| SegmentTracer::record_words(air.as_ref())),
        );
        let chips = attempt(BUILD, || {
            VmBuilder::<StockEngine>::create_chip_complex(&SdkVmCpuBuilder, config, airs, &())
        })?;
        let executor_airs = chips.inventory.executor_idx_to_air_idx();
        let constant = chips.inventory.constant_trace_heights().into_iter();
        let fixed = constant.zip(&pk.per_air).map(|(of_chip, air)| {
            let preprocessed = air.preprocessed_data.as_ref();
            (preprocessed.map(|it| it.mat_view(0).height()).or(of_chip)).map(|rows| rows as u32)
        });
        let mut fixed_heights: Vec<_> = fixed.collect();
        fixed_heights[PROGRAM_AIR_ID] = Some(0);
        fixed_heights[CONNECTOR_AIR_ID] = Some(CONNECTOR_ROWS);

        let shapes = pk.per_air.iter().map(|air| ArenaShape {
            rows: 0,
            width: air.vk.params.width.main_width(),
            // No record is longer than its row. Of the system's AIRs, only that of phantoms has any.
            record_words: Some(air.vk.params.width.main_width()),
        });
        let mut shapes: Vec<_> = shapes.collect();
        // The key ends with the extensions' AIRs, in the reverse of their order.
        for (shape, words) in shapes.iter_mut().rev().zip(record_words) {
            shape.record_words = words;
        }
        let executors = attempt(BUILD, || VmExecutionConfig::<F>::create_executors(config))?;
        Ok(Self {
            native: NativeConfig::new(config, &executors, &executor_airs),
            phantoms: Phantoms::new(config),
            executor_airs,
            fixed_heights,
            shapes,
        })
    }

    /// The rows of a segment of `program` without any instruction.
    pub fn empty_segment(&self, program: &Program<F>) -> Vec<u32> {
        let mut rows: Vec<_> = self
            .fixed_heights
            .iter()
            .map(|it| it.unwrap_or(0))
            .collect();
        rows[PROGRAM_AIR_ID] = program
            .instructions_and_debug_infos
            .iter()
            .flatten()
            .count() as u32;
        rows
    }

    /// The arenas for a segment with so many `rows`. An AIR without an executor has no records.
    pub fn arenas(&self, rows: &[u32]) -> Vec<ArenaShape> {
        let mut shapes = self.shapes.clone();
        for &air in &self.executor_airs {
            shapes[air].rows = rows.get(air).map_or(0, |&it| it as usize);
        }
        shapes
    }
}
