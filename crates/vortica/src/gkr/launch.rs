//! Launches of `gkr.cu`.

use p3_field::PrimeCharacteristicRing;
use vortica_device::{Buffer, Grid, Ptr, shared_struct};

use super::host::Fraction;
use crate::{
    Result,
    field::{EF, Ext, ExtArg, Fp},
    poly::SplitTable,
    runtime::{File, Post, Session, Tallies, Tally, Unit, WARP, definitions, kernel_file},
};

const FILES: &[File] = &[kernel_file!("gkr/level.cuh"), kernel_file!("gkr/gkr.cu")];

/// The kernels for the leaves, and for the other levels.
pub(crate) static UNITS: [Unit; 2] = [
    Unit {
        name: "gkr_leaves",
        definitions: || definitions("Fp"),
        files: FILES,
    },
    Unit {
        name: "gkr_nodes",
        definitions: || definitions("Ext"),
        files: FILES,
    },
];

fn definitions(numerator: &str) -> String {
    definitions!(Level, GkrAscend, GkrRounds, GkrExport)
        + &format!("typedef {numerator} Numerator;\n")
}

/// The nodes under the two variables of one pass.
pub(super) const GROUP: usize = 8;
const THREADS: usize = 128;
const BLOCKS_PER_MULTIPROCESSOR: usize = 4;

shared_struct! {
    struct Level {
        pub p: Ptr<Fp>,
        pub q: Ptr<Ext>,
        pub padding: ExtArg,
        pub length: u64,
    }

    struct GkrAscend {
        pub from: Level,
        pub p: Ptr<Ext>,
        pub q: Ptr<Ext>,
        pub count: u64,
    }

    struct GkrRounds {
        pub from: Level,
        pub bound_p: Ptr<Ext>,
        pub bound_q: Ptr<Ext>,
        pub low: Ptr<Ext>,
        pub high: Ptr<Ext>,
        pub sums: Ptr<Tally>,
        pub groups: u64,
        pub binding: [ExtArg; 4],
        pub lambda: ExtArg,
        pub low_bits: u32,
        pub log_weight_stride: u32,
    }

    struct GkrExport {
        pub from: Level,
        pub mail: Ptr<Ext>,
        pub post: Post,
        pub count: u64,
        pub binding: [ExtArg; 4],
        pub paired: u32,
        pub binds: u32,
    }
}

/// Stored fractions, followed by as much padding (0, `padding`) as is read.
#[derive(Clone)]
pub(super) struct Nodes {
    /// One word for each leaf, or four for each other node.
    pub p: Buffer<Fp>,
    pub q: Buffer<Ext>,
    pub padding: EF,
}

impl Nodes {
    /// `length` nodes at the start of `memory`.
    pub(super) fn within(memory: &Buffer<Ext>, length: usize, padding: EF) -> Self {
        Self {
            p: memory.slice(..length).cast(),
            q: memory.slice(length..2 * length),
            padding,
        }
    }

    fn unit(&self) -> &'static Unit {
        &UNITS[usize::from(self.p.len() > self.q.len())]
    }

    fn view(&self) -> Level {
        Level {
            p: self.p.ptr(),
            q: self.q.ptr(),
            padding: self.padding.into(),
            length: self.q.len() as u64,
        }
    }

    /// Writes the level two above at the start of `memory`.
    pub(super) fn ascend(&self, session: &Session, memory: &Buffer<Ext>) -> Result<Self> {
        let above = Self::within(
            memory,
            self.q.len().div_ceil(4),
            self.padding.exp_power_of_2(2),
        );
        let params = GkrAscend {
            from: self.view(),
            p: above.p.ptr().cast(),
            q: above.q.ptr(),
            count: above.q.len() as u64,
        };
        // SAFETY: reads are checked against the level's length, and writes against `count`.
        unsafe {
            session.launch(
                self.unit(),
                "gkr_ascend",
                session.threads(above.q.len()),
                &params,
            )
        }?;
        Ok(above)
    }
}

/// The children of a layer: stored nodes, perhaps summed in pairs, perhaps with two variables that
/// are yet to be bound in memory.
pub(super) struct Children {
    pub nodes: Nodes,
    pub paired: bool,
    /// eq of the two challenges, on the four corners.
    pub binding: Option<[EF; 4]>,
}

impl Children {
    pub(super) fn padding(&self) -> EF {
        self.nodes.padding.exp_power_of_2(self.paired.into())
    }

    /// How many groups hold more than padding.
    pub(super) fn groups(&self) -> usize {
        let length = self.nodes.q.len().div_ceil(1 << usize::from(self.paired));
        length.div_ceil(if self.binding.is_some() {
            4 * GROUP
        } else {
            GROUP
        })
    }

    fn binding(&self) -> [ExtArg; 4] {
        self.binding.unwrap_or_default().map(Into::into)
    }

    /// The nine sums of `two_rounds`, where group g has weight g · 2^`log_stride` of `weights`.
    /// A pending binding is applied, with the result stored in `memory`.
    pub(super) fn two_rounds(
        &mut self,
        session: &Session,
        lambda: EF,
        (weights, log_stride): (&SplitTable, usize),
        memory: &Buffer<Ext>,
        tallies: &Tallies,
    ) -> Result<Vec<EF>> {
        let groups = self.groups();
        let bound = (self.binding).map(|_| Nodes::within(memory, groups * GROUP, self.padding()));
        let params = GkrRounds {
            from: self.nodes.view(),
            bound_p: bound
                .as_ref()
                .map_or(Ptr::null(), |nodes| nodes.p.ptr().cast()),
            bound_q: bound.as_ref().map_or(Ptr::null(), |nodes| nodes.q.ptr()),
            low: weights.low,
            high: weights.high,
            sums: tallies.at(0, 9),
            groups: groups as u64,
            binding: self.binding(),
            lambda: lambda.into(),
            low_bits: weights.low_bits as u32,
            log_weight_stride: log_stride as u32,
        };
        let kernel = match (self.paired, bound.is_some()) {
            (false, false) => "gkr_rounds",
            (false, true) => "gkr_rounds_bound",
            (true, false) => "gkr_rounds_paired",
            (true, true) => "gkr_rounds_paired_bound",
        };
        let grid = Grid {
            blocks: groups
                .div_ceil(THREADS)
                .min(session.per_multiprocessor(BLOCKS_PER_MULTIPROCESSOR)),
            threads: THREADS as u32,
            shared_bytes: THREADS / WARP * 2 * WARP * (GROUP + 1) * size_of::<Ext>(),
        };
        // SAFETY: reads are checked against the level's length; `bound` holds every group; and the
        // groups, times the stride, stay within the variables of the weights.
        unsafe { session.launch(self.nodes.unit(), kernel, grid, &params) }?;
        if let Some(nodes) = bound {
            *self = Self {
                nodes,
                paired: false,
                binding: None,
            };
        }
        tallies.collect(session, 9)
    }

    /// The first `count` children, on the host.
    pub(super) fn export(&self, session: &Session, count: usize) -> Result<Vec<Fraction>> {
        let values = session.receive(2 * count, |mail, post| {
            let params = GkrExport {
                from: self.nodes.view(),
                mail,
                post,
                count: count as u64,
                binding: self.binding(),
                paired: self.paired.into(),
                binds: self.binding.is_some().into(),
            };
            // SAFETY: reads are checked against the level's length, and the mail holds two values
            // for each child.
            unsafe {
                session.launch(
                    self.nodes.unit(),
                    "gkr_export",
                    session.threads(count),
                    &params,
                )
            }
        })?;
        let fraction = |pair: &[EF]| Fraction {
            p: pair[0],
            q: pair[1],
        };
        Ok(values.chunks(2).map(fraction).collect())
    }
}
