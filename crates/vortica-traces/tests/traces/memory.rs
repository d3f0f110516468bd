//! The boundary, Merkle and Poseidon2 traces.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use openvm_circuit::arch::Arena;
use openvm_circuit::{
    arch::{
        AddressSpaceHostLayout, MatrixRecordArena, MemoryCellType, SystemConfig, VmBuilder,
        VmCircuitConfig,
    },
    system::{
        SystemChipComplex, SystemCpuBuilder, TouchedMemory,
        memory::{
            AddressMap, TimestampedValues,
            online::{GuestMemory, LinearMemory},
        },
    },
};
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use openvm_stark_sdk::config::baby_bear_poseidon2::{
    BabyBearPoseidon2Config as SC, BabyBearPoseidon2CpuEngine, F,
};
use rand::{Rng, SeedableRng, rngs::StdRng};
use vortica::kernels::to_montgomery;
use vortica_traces::{MemoryTracer, Page, PageId};

use crate::device::{Rows, assert_equal, device, download, in_context, rows_of};

/// Address spaces 2 and 4 hold bytes and field elements.
const BYTES: u32 = 2;
const ELEMENTS: u32 = 4;

/// A guest's memory, which moves from segment to segment.
struct Guest {
    config: SystemConfig,
    pages: BTreeMap<PageId, Arc<Page>>,
    tracer: MemoryTracer,
    rng: StdRng,
}

impl Guest {
    fn new(pointer_bits: usize, constraint_degree: usize) -> Self {
        let mut config = SystemConfig::default().with_max_constraint_degree(constraint_degree);
        config.memory_config.pointer_max_bits = pointer_bits;
        for space in &mut config.memory_config.addr_spaces {
            space.num_cells = space.num_cells.min(1 << pointer_bits.min(20));
        }
        config.memory_config.addr_spaces[ELEMENTS as usize].num_cells = 1 << pointer_bits.min(13);
        let width = if constraint_degree < 7 { 300 } else { 159 };
        Self {
            tracer: MemoryTracer::new(&device(), &config.memory_config, width).unwrap(),
            config,
            pages: BTreeMap::new(),
            rng: StdRng::seed_from_u64(pointer_bits as u64),
        }
    }

    /// Accesses to these blocks of four cells. They leave zeros, ones, the greatest values or any.
    fn accesses(&mut self, blocks: impl IntoIterator<Item = (u32, u32)>) -> TouchedMemory<F> {
        let blocks = blocks.into_iter().sorted().dedup().map(|(space, block)| {
            let kind = self.rng.random_range(0..5);
            let values = std::array::from_fn(|_| match (kind, space) {
                (0 | 1, _) => F::from_u8(kind),
                (2, ELEMENTS) => F::NEG_ONE,
                (2, _) => F::from_u8(u8::MAX),
                (_, ELEMENTS) => F::from_u32(self.rng.random()),
                _ => F::from_u8(self.rng.random()),
            });
            let timestamp = self.rng.random_range(1..1 << 29);
            ((space, 4 * block), TimestampedValues { timestamp, values })
        });
        blocks.collect()
    }

    fn scattered(&mut self, count: usize) -> TouchedMemory<F> {
        let blocks = (0..count).map(|_| {
            let space = self.rng.random_range(1..=ELEMENTS);
            let blocks = self.config.memory_config.addr_spaces[space as usize].num_cells as u32 / 4;
            let block = self.rng.random_range(0..blocks);
            // Half lie close together.
            (
                space,
                if self.rng.random() {
                    block
                } else {
                    block % 200
                },
            )
        });
        let blocks = blocks.collect_vec();
        self.accesses(blocks)
    }

    /// Applies a segment that another worker proves.
    fn skip(&mut self, touched: &TouchedMemory<F>) {
        for ((space, cell), access) in touched {
            let layout = self.config.memory_config.addr_spaces[*space as usize].layout;
            for (cell, value) in (*cell as usize..).zip(access.values) {
                let size = layout.size();
                let at = cell * layout.size();
                let word = match layout {
                    MemoryCellType::F { .. } => to_montgomery(value),
                    _ => value.to_string().parse().unwrap(),
                };
                let page = self.pages.entry((*space, (at / 4096) as u32));
                let page = Arc::make_mut(page.or_insert_with(|| Arc::new([0; 4096])));
                page[at % 4096..][..size].copy_from_slice(&word.to_le_bytes()[..size]);
            }
        }
    }

    fn image(&self) -> GuestMemory {
        let mut map: AddressMap = AddressMap::from_mem_config(&self.config.memory_config);
        for (&(space, index), page) in &self.pages {
            let rest = &mut map.mem[space as usize].as_mut_slice()[index as usize * 4096..];
            let length = rest.len().min(4096);
            rest[..length].copy_from_slice(&page[..length]);
        }
        GuestMemory::new(map)
    }

    /// Compares the traces of a segment, and applies it.
    fn check(&mut self, touched: &TouchedMemory<F>) {
        let airs = VmCircuitConfig::<SC>::create_airs(&self.config).unwrap();
        let build = VmBuilder::<BabyBearPoseidon2CpuEngine>::create_chip_complex;
        let mut chips = build(&SystemCpuBuilder, &self.config, airs, &()).unwrap();
        let system: &mut dyn SystemChipComplex<MatrixRecordArena<F>, _> = &mut chips.system;
        system.transport_init_memory_to_device(&self.image());
        let memory = chips
            .system
            .memory_controller
            .generate_proving_ctx::<SC>(touched.clone());
        let poseidon2 = chips.inventory.chips()[1].generate_proving_ctx(Arena::with_capacity(0, 1));
        let system: &dyn SystemChipComplex<MatrixRecordArena<F>, _> = &chips.system;

        let initial = self
            .pages
            .iter()
            .map(|(id, page)| (*id, page))
            .collect_vec();
        in_context(|context| {
            let ours = self.tracer.trace(context, &initial, touched).unwrap();
            assert_eq!(ours.roots.as_flattened(), memory[1].public_values);
            assert_eq!(ours.top_tree, system.memory_top_tree().unwrap());
            let merkle = download(context.stream, &ours.merkle);
            assert!(merkle.is_sorted_by(|a, b| a[2] >= b[2]), "by height");
            assert_eq!(
                [merkle[0][0], merkle[0][4], merkle[1][4]],
                [1; 3],
                "the roots"
            );
            let sorted = |rows: Rows| rows.into_iter().sorted().collect_vec();
            for (what, ours, theirs) in [
                ("boundary", &ours.boundary, &memory[0]),
                ("Merkle", &ours.merkle, &memory[1]),
                ("Poseidon2", &ours.poseidon2, &poseidon2),
            ] {
                let ours = sorted(download(context.stream, ours));
                assert_equal(what, &ours, &sorted(rows_of(&theirs.common_main)));
            }
        });
        self.skip(touched);
    }
}

#[test]
fn segments_in_a_row_and_with_others_between_have_openvms_traces() {
    let mut guest = Guest::new(29, 3);
    for (count, is_ours) in [(1, true), (300, true), (100, false), (2, true), (40, true)] {
        let touched = guest.scattered(count);
        if is_ours {
            guest.check(&touched)
        } else {
            guest.skip(&touched)
        }
    }
}

#[test]
fn fully_touched_memory_has_openvms_traces_also_in_less_than_a_page() {
    for (pointer_bits, constraint_degree) in [(13, 3), (9, 7)] {
        let mut guest = Guest::new(pointer_bits, constraint_degree);
        for _ in 0..2 {
            let blocks = [BYTES, ELEMENTS]
                .into_iter()
                .cartesian_product(0..1 << (pointer_bits - 2));
            let touched = guest.accesses(blocks);
            guest.check(&touched);
        }
    }
}

#[test]
fn untouched_memory_has_openvms_traces_whether_empty_or_not() {
    let mut guest = Guest::new(29, 3);
    guest.check(&Vec::new());
    let touched = guest.scattered(50);
    guest.skip(&touched);
    guest.check(&Vec::new());
}

#[test]
fn a_page_outside_the_memory_is_an_error() {
    let mut guest = Guest::new(13, 3);
    for id in [(0, 0), (BYTES, 2), (99, 0)] {
        let page = Arc::new([1; 4096]);
        let traced = in_context(|it| {
            guest
                .tracer
                .trace(it, &[(id, &page)], &Vec::new())
                .map(drop)
        });
        assert!(traced.unwrap_err().to_string().contains("memory"), "{id:?}");
    }
}
