//! The Poseidon2 trace: one row for each distinct compression in the boundary and Merkle traces.

use vortica_device::{Error, Module, Ptr, Result, SharedStruct, shared_struct};

use super::TreeTraces;
use crate::context::{Columns, Context, Trace, threads};

/// The compressions that one thread goes through, when the distinct ones are listed.
const GROUP: usize = 32;
/// The widths of the AIR without and with a column for the cube in each S-box.
const WIDTHS: [usize; 2] = [159, 300];

shared_struct! {
    struct Compressions {
        pub tree: TreeTraces,
        /// A hash table of `slot_mask + 1` slots: the first compression with some inputs, and how many have them.
        pub firsts: Ptr<u32>,
        pub counts: Ptr<u32>,
        /// The slot of each compression.
        pub slots: Ptr<u32>,
        /// For each group, its distinct compressions. Then, those in the groups before it.
        pub groups: Ptr<u32>,
        /// The slot of each row.
        pub rows: Ptr<u32>,
        pub trace: Columns,
        pub boundary_rows: u32,
        pub total: u32,
        pub slot_mask: u32,
        pub distinct: u32,
        pub has_cubes: u64,
    }
}

pub(super) fn source() -> String {
    format!("constexpr u32 GROUP = {GROUP};\n")
        + &Compressions::cpp_definition()
        + include_str!("poseidon2.cu")
}

/// `rows` are those of the boundary and the Merkle trace. It waits for the number of distinct ones.
pub(super) fn trace(
    context: &mut Context,
    module: &Module,
    tree: TreeTraces,
    rows: [usize; 2],
    width: usize,
) -> Result<Trace> {
    let has_cubes = (WIDTHS.iter().position(|&it| it == width))
        .ok_or_else(|| Error::Misuse(format!("no Poseidon2 AIR has {width} columns")))?;
    let total = rows[0] + rows[1];
    let slots = (2 * total).next_power_of_two();
    let (firsts, counts) = (context.buffer::<u32>(slots)?, context.buffer::<u32>(slots)?);
    context.stream.fill_bytes(&firsts, u8::MAX)?;
    context.stream.fill_bytes(&counts, 0)?;
    let groups = context.buffer::<u32>(total.div_ceil(GROUP))?;
    let mut params = Compressions {
        tree,
        firsts: firsts.ptr(),
        counts: counts.ptr(),
        slots: context.buffer(total)?.ptr(),
        groups: groups.ptr(),
        rows: context.buffer(total)?.ptr(),
        boundary_rows: rows[0] as u32,
        total: total as u32,
        slot_mask: slots as u32 - 1,
        has_cubes: has_cubes as u64,
        ..bytemuck::Zeroable::zeroed()
    };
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
    let trace = context.trace(params.distinct as usize, width)?;
    params.trace = trace.columns();
    // SAFETY: at most `total` are distinct, and the trace has the width that the kernel writes.
    unsafe {
        context.launch((module, "list_distinct"), threads(groups.len()), &params)?;
        context.launch((module, "poseidon2_rows"), threads(trace.height), &params)?;
    }
    Ok(trace)
}
