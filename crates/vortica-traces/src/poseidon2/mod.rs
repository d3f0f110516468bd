//! A Poseidon2 trace: one row for each distinct permutation that other traces look up. A segment has one for its
//! memory, and an aggregation circuit has one for all its hashing.

use vortica::kernels;
use vortica_device::{Device, Module, Ptr, SharedStruct, Source, shared_struct};

use crate::context::{self, Columns, Context, Trace, threads};

/// The lookups that one thread goes through, when the distinct ones are listed.
const GROUP: usize = 32;
/// The columns of a permutation, without and with one for the cube in each S-box.
const PERMUTATION_WIDTHS: [usize; 2] = [158, 299];

shared_struct! {
    /// A list of lookups, as the states that are permuted.
    pub(crate) struct Inputs {
        pub cells: Ptr<u32>,
        pub row_stride: u64,
        pub lane_stride: u64,
        pub rows: u64,
        /// The lanes that each state has here. The others are zero.
        pub lanes: u32,
        /// Which of the AIR's columns of counts these lookups add to.
        pub bus: u32,
    }

    struct Permutations {
        pub lists: Ptr<Inputs>,
        /// A hash table of `slot_mask + 1` slots: the first lookup of some state, and how many have it on each bus.
        pub firsts: Ptr<u32>,
        pub counts: Ptr<u32>,
        /// The slot of each lookup.
        pub slots: Ptr<u32>,
        /// For each group, its distinct states. Then, those in the groups before it.
        pub groups: Ptr<u32>,
        /// The slot of each row.
        pub rows: Ptr<u32>,
        pub trace: Columns,
        pub buses: u32,
        pub total: u32,
        pub slot_mask: u32,
        pub distinct: u32,
        pub has_cubes: u64,
    }
}

impl Inputs {
    /// The states in so many `rows` of a trace, from its `first_column` on.
    pub fn in_trace(trace: &Trace, first_column: usize, rows: usize, bus: u32) -> Self {
        Self {
            cells: trace.cells.ptr().add(first_column * trace.height),
            row_stride: 1,
            lane_stride: trace.height as u64,
            rows: rows as u64,
            lanes: 16,
            bus,
        }
    }

    /// States of so many `lanes` that lie end to end.
    pub fn in_buffer(words: &vortica_device::Buffer<u32>, lanes: usize, bus: u32) -> Self {
        Self {
            cells: words.ptr(),
            row_stride: lanes as u64,
            lane_stride: 1,
            rows: (words.len() / lanes) as u64,
            lanes: lanes as u32,
            bus,
        }
    }
}

pub(crate) fn source() -> Result<Source, vortica::Error> {
    let text = [
        kernels::poseidon2_prelude()?,
        context::prelude(),
        format!("constexpr u32 GROUP = {GROUP};\n"),
        Inputs::cpp_definition(),
        Permutations::cpp_definition(),
        include_str!("poseidon2.cu").into(),
    ];
    Ok(Source {
        name: "poseidon2_traces".into(),
        text: text.concat(),
    })
}

/// Makes the traces of one Poseidon2 AIR.
pub(crate) struct Poseidon2Tracer {
    module: Module,
    width: usize,
    buses: usize,
    has_cubes: bool,
}

impl Poseidon2Tracer {
    /// For an AIR of this `width`, whose last columns count the lookups on so many `buses`.
    pub fn new(device: &Device, width: usize, buses: usize) -> Result<Self, vortica::Error> {
        let kind = PERMUTATION_WIDTHS
            .iter()
            .position(|&it| it + buses == width);
        Ok(Self {
            has_cubes: kind.ok_or_else(|| context::unknown_air("Poseidon2", width))? == 1,
            module: context::load(device, source()?)?,
            width,
            buses,
        })
    }

    /// The trace for these lookups, with at least `least_height` rows. It waits for the number of distinct ones.
    pub fn trace(
        &self,
        context: &mut Context,
        lists: &[Inputs],
        least_height: usize,
    ) -> vortica_device::Result<Trace> {
        let total = lists.iter().map(|it| it.rows as usize).sum::<usize>();
        let slots = (2 * total).next_power_of_two();
        let firsts = context.buffer::<u32>(slots)?;
        context.stream.fill_bytes(&firsts, u8::MAX)?;
        let groups = context.buffer::<u32>(total.div_ceil(GROUP))?;
        let mut params = Permutations {
            lists: context.stream.table(lists)?.ptr(),
            firsts: firsts.ptr(),
            counts: context.zeros(slots * self.buses)?.ptr(),
            slots: context.buffer(total)?.ptr(),
            groups: groups.ptr(),
            rows: context.buffer(total)?.ptr(),
            buses: self.buses as u32,
            total: total as u32,
            slot_mask: slots as u32 - 1,
            has_cubes: self.has_cubes.into(),
            ..bytemuck::Zeroable::zeroed()
        };
        let module = &self.module;
        // SAFETY: the table is never full, and the other buffers have an element for each thread.
        unsafe {
            context.launch((module, "find_equal"), threads(total), &params)?;
            context.launch((module, "count_distinct"), threads(groups.len()), &params)?;
        }
        let mut before = context.stream.download(&groups)?;
        for count in &mut before {
            params.distinct += std::mem::replace(count, params.distinct);
        }
        context.stream.upload(&groups, &before)?;
        let trace = context.trace(least_height.max(params.distinct as usize), self.width)?;
        params.trace = trace.columns();
        // SAFETY: at most `total` are distinct, and the trace has the width that the kernel writes.
        unsafe {
            context.launch((module, "list_distinct"), threads(groups.len()), &params)?;
            context.launch((module, "poseidon2_rows"), threads(trace.height), &params)?;
        }
        Ok(trace)
    }
}
