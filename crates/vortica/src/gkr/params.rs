//! GKR's two units of kernels, and the structs that those share with the host.

use vortica_device::{Ptr, shared_struct};

use crate::{
    field::{Ext, ExtArg, Fp},
    runtime::{Completion, File, Sums, Unit, definitions, kernel_file},
};

const LEVEL_SOURCE: File = kernel_file!("gkr/level.cuh");
const ROUNDS_SOURCE: File = kernel_file!("gkr/rounds.cuh");

/// The kernels for the leaves, and for the other levels.
pub(crate) static UNITS: [Unit; 2] = [
    Unit {
        name: "gkr_leaves",
        definitions: || definitions("Fp"),
        files: &[
            LEVEL_SOURCE,
            ROUNDS_SOURCE,
            kernel_file!("gkr/forms.cuh"),
            kernel_file!("gkr/leaves.cu"),
        ],
    },
    Unit {
        name: "gkr_nodes",
        definitions: || definitions("Ext"),
        files: &[LEVEL_SOURCE, ROUNDS_SOURCE, kernel_file!("gkr/nodes.cu")],
    },
];

fn definitions(numerator: &str) -> String {
    definitions!(
        Level,
        TileMap,
        LeafForm,
        LeafJob,
        LeafTables,
        Binding,
        GkrAscend,
        GkrRounds,
        GkrExport,
        GkrBindTerms,
        GkrTileWeights
    ) + &format!("typedef {numerator} Numerator;\n")
}

shared_struct! {
    pub(super) struct Level {
        pub p: Ptr<Fp>,
        pub q: Ptr<Ext>,
        pub padding: ExtArg,
        pub first: u32,
        pub length: u32,
    }

    pub(super) struct TileMap {
        /// Null if every tile is read where it stands.
        pub table: Ptr<u32>,
        pub last: u32,
        pub log_tile: u32,
    }

    /// See `Form` in `forms.cuh`.
    pub(super) struct LeafForm {
        pub bias: ExtArg,
        /// Null if the count is constant.
        pub count: Ptr<Fp>,
        /// Null if the denominators are computed in every pass.
        pub stored: Ptr<Fp>,
        pub factor: Fp,
        pub offset: Fp,
        pub first_term: u32,
        pub end_term: u32,
    }

    /// The leaves from `first` to the next job's.
    pub(super) struct LeafJob {
        pub first: u64,
        /// One for each interaction of a trace, or null if the leaves are `stored`.
        pub forms: Ptr<LeafForm>,
        pub interactions: u32,
        pub rows: u32,
        pub stored: Level,
    }

    pub(super) struct LeafTables {
        pub jobs: Ptr<LeafJob>,
        /// For each term of all forms, its column, its weight, and that times each corner's.
        pub columns: Ptr<Ptr<Fp>>,
        pub weights: Ptr<Ext>,
        pub bound_weights: Ptr<Ext>,
        /// How many tasks warps took after their first.
        pub taken: Ptr<u32>,
        pub job_count: u32,
        pub log_task: u32,
    }

    /// The weights of [`Reading::binding`](super::reading::Reading::binding), as `Multiplier`s of `level.cuh`.
    pub(super) struct Binding {
        pub plain: [ExtArg; 3],
        pub wrapped: [ExtArg; 3],
    }

    pub(super) struct GkrAscend {
        pub from: Level,
        pub map: TileMap,
        pub leaves: LeafTables,
        pub p: Ptr<Ext>,
        pub q: Ptr<Ext>,
        pub end: u64,
    }

    pub(super) struct GkrRounds {
        pub from: Level,
        pub map: TileMap,
        pub leaves: LeafTables,
        pub bound_p: Ptr<Ext>,
        pub bound_q: Ptr<Ext>,
        pub low: Ptr<Ext>,
        pub high: Ptr<Ext>,
        pub sums: Sums,
        pub readback: Ptr<Ext>,
        pub completion: Completion,
        pub groups: u32,
        pub warp_groups: u32,
        pub binding: Binding,
        pub lambda: ExtArg,
        pub low_bits: u32,
        pub log_weight_stride: u32,
    }

    pub(super) struct GkrExport {
        pub from: Level,
        pub map: TileMap,
        pub readback: Ptr<Ext>,
        pub completion: Completion,
        pub count: u64,
        pub binding: Binding,
        pub paired: u32,
        pub binds: u32,
    }

    pub(super) struct GkrBindTerms {
        pub weights: Ptr<Ext>,
        pub bound_weights: Ptr<Ext>,
        pub terms: u64,
        pub corners: [ExtArg; 4],
    }

    pub(super) struct GkrTileWeights {
        pub all: Ptr<Ext>,
        pub origins: Ptr<u32>,
        pub kept: Ptr<Ext>,
        pub count: u64,
    }
}
