//! The time for which a segment keeps a card and its host busy, from the rows of its traces.
//!
//! The rates are those of an H100 beside Xeon cores. Only their proportions decide a cut.

use std::iter::zip;

use crate::Layout;

/// One permutation of a Merkle tree, and the columns that it absorbs.
const PERMUTATION: f64 = 0.204e-9;
const RATE: u64 = 8;
/// WHIR's own trees, for each stacked row.
const WHIR_ROW: f64 = 1.0e-9;
/// The NTT and the passes of the openings, which read padding like any cell.
const STACKED_CELL: f64 = 27e-12;
/// The zerocheck and GKR, which skip the padding.
const LIVE_CELL: f64 = 30e-12;
const LIVE_FRACTION: f64 = 95e-12;
/// A segment's share of the aggregation, and the small launches of its proof.
const SEGMENT: f64 = 21e-3;

/// What the host takes for any instruction, for a touched leaf of memory, and for an instruction of an extension.
const CUTTING: [f64; 3] = [0.33e-9, 50e-9, 0.31e-6];
const RECORDING: [f64; 3] = [10e-9, 120e-9, 0.4e-6];

/// Equal compressions share a row of Poseidon2: a leaf that is only read has one for both its values, and most leaves begin
/// as zeros. The segments of blocks have about this part of the rows that are counted.
const DISTINCT_COMPRESSIONS: f64 = 0.4;

pub(super) fn likely_compressions(counted: u32) -> u32 {
    (f64::from(counted) * DISTINCT_COMPRESSIONS).ceil() as u32
}

/// The rows that the traces are likely to have, from the `counted` ones.
pub(super) fn likely_rows(layout: &Layout, counted: &[u32]) -> Vec<u32> {
    let mut rows = counted.to_vec();
    rows[layout.poseidon2_air] = likely_compressions(rows[layout.poseidon2_air]);
    rows
}

/// The host's seconds for one segment.
#[derive(Clone, Copy)]
pub struct HostSeconds {
    /// In the one execution that cuts the run.
    pub cutting: f64,
    /// In the second execution, for its records.
    pub recording: f64,
}

impl HostSeconds {
    /// For a segment of so many `instructions`, with these `counted` rows.
    pub fn of(layout: &Layout, instructions: u64, counted: &[u32]) -> Self {
        let rows = |air: &usize| f64::from(counted[*air]);
        let leaves = rows(&layout.boundary_air) / 2.0;
        let amounts = [
            instructions as f64,
            leaves,
            layout.extension_airs.iter().map(rows).sum(),
        ];
        let seconds = |rates| {
            zip(amounts, rates)
                .map(|(amount, rate): (f64, f64)| amount * rate)
                .sum()
        };
        Self {
            cutting: seconds(CUTTING),
            recording: seconds(RECORDING),
        }
    }
}

/// The card's seconds for a segment with these `counted` rows.
pub fn proving_seconds(layout: &Layout, counted: &[u32]) -> f64 {
    seconds(layout, &likely_rows(layout, counted))
}

/// The seconds for traces of so many `rows`, before their padding.
pub(super) fn seconds(layout: &Layout, rows: &[u32]) -> f64 {
    let params = &layout.pk.params;
    let mut cells = 0;
    let mut live = 0.0;
    for (air, &rows) in zip(&layout.pk.per_air, rows).filter(|(_, rows)| **rows > 0) {
        let width = &air.vk.params.width;
        let interactions = air.vk.symbolic_constraints.interactions.len();
        cells += u64::from(rows).next_power_of_two() * width.common_main as u64;
        live += f64::from(rows)
            * (width.total_width() as f64 * LIVE_CELL + interactions as f64 * LIVE_FRACTION);
    }
    let stacked_rows = 1 << params.log_stacked_height();
    let columns = cells.div_ceil(stacked_rows);
    // A row of the codeword is absorbed in whole blocks, and then takes a compression.
    let permutations = (columns.div_ceil(RATE) + 1) << params.log_blowup;
    let row = permutations as f64 * PERMUTATION + columns as f64 * STACKED_CELL + WHIR_ROW;
    SEGMENT + stacked_rows as f64 * row + live
}
