//! Compiled constraints on the device, in two tiers that give the same sums.
//!
//! One launch of the interpreter serves any number of AIRs. An AIR with enough work also gets
//! kernels of its own, which take over once they are compiled.

mod batch;
mod generated;
mod trace;

use std::sync::OnceLock;

pub(crate) use batch::{Batch, INTERPRETER, Input, Output, Spills, Task, fewest_points};
pub(crate) use trace::{ROWS_SOURCE, TraceView};
use vortica_compiler::{Chunk, FusedCode, FusedInstruction, Variables};
use vortica_device::{Buffer, shared_struct};

use crate::{Result, Tuning, runtime::Session};

/// What a program reads, and what becomes of its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Rows of the trace, to leaves of GKR or to the columns that those are derived from.
    Fractions,
    /// Rows of the trace, summed.
    Rows,
    /// The trace extended to cosets of the skip domain, summed. The plane is the coset.
    Cosets,
    /// Pairs of folded rows, summed. Plane i is the point [`NEAR_POINTS`]`[i]` on their line.
    NearPairs,
    /// As `NearPairs`, for higher degrees. Plane i is the point i + 1.
    FarPairs,
}

/// The points on a line that cost no product.
const NEAR_POINTS: [i32; 3] = [1, 2, -1];

impl Mode {
    /// The mode of the multilinear rounds at `degree`, and the point of each of its planes.
    pub(crate) fn pairs(degree: usize) -> (Self, Vec<i32>) {
        match NEAR_POINTS.get(..degree) {
            Some(points) => (Self::NearPairs, points.to_vec()),
            None => (Self::FarPairs, (1..=degree as i32).collect()),
        }
    }

    fn is_extension(self) -> bool {
        matches!(self, Self::NearPairs | Self::FarPairs)
    }

    /// What one operation costs, in base-field operations.
    fn cost(self) -> usize {
        if self.is_extension() { 8 } else { 1 }
    }
}

shared_struct! {
    /// One chunk on one plane.
    pub(crate) struct Item {
        pub first_instruction: u32,
        pub length: u32,
        pub chunk: u32,
        pub plane: u32,
        /// Which of the AIR's sums it adds to.
        pub slot: u32,
        /// Whether the weights are the launch's powers, or else the AIR's own.
        pub uses_powers: u32,
    }
}

/// What the terms of a chunk are multiplied by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChunkWeights {
    /// The powers of the launch's challenge.
    Powers,
    /// The weights of the chunk's own AIR.
    OfAir,
}

/// A program on its way to the device.
pub(crate) struct Listing {
    mode: Mode,
    variables: Variables,
    chunks: Vec<Chunk>,
    /// Base-field operations for each point.
    work: usize,
    /// The operations of its chunks.
    size: usize,
    /// The items, in the order of their chunks.
    items: Vec<Item>,
    code: Vec<FusedInstruction>,
    registers: u32,
    spills: u32,
}

impl Listing {
    pub(crate) fn new(mode: Mode, variables: Variables) -> Self {
        Self {
            mode,
            variables,
            chunks: Vec::new(),
            work: 0,
            size: 0,
            items: Vec::new(),
            code: Vec::new(),
            registers: 0,
            spills: 0,
        }
    }

    /// Adds `chunk`, to run on each plane of `planes` and add to the slot beside it.
    pub(crate) fn push(
        &mut self,
        chunk: Chunk,
        planes: impl Iterator<Item = (usize, usize)>,
        weights: ChunkWeights,
        tuning: &Tuning,
    ) {
        let code = FusedCode::new(&chunk, tuning.registers);
        let earlier_items = self.items.len();
        self.items.extend(planes.map(|(plane, slot)| Item {
            first_instruction: self.code.len() as u32,
            length: code.instructions.len() as u32,
            chunk: self.chunks.len() as u32,
            plane: plane as u32,
            slot: slot as u32,
            uses_powers: (weights == ChunkWeights::Powers).into(),
        }));
        self.code.extend(code.instructions);
        self.registers = self.registers.max(code.registers);
        self.spills = self.spills.max(code.spills);
        self.work += self.mode.cost() * chunk.size() * (self.items.len() - earlier_items);
        self.size += chunk.size();
        self.chunks.push(chunk);
    }

    /// The variables that any chunk reads, with repeats.
    pub(crate) fn variables_read(&self) -> impl Iterator<Item = u32> {
        self.chunks.iter().flat_map(Chunk::variables)
    }

    pub(crate) fn upload(mut self, session: &Session) -> Result<Program> {
        // The interpreter fetches one instruction ahead.
        self.code.push(FusedInstruction::default());
        let code = session.keep(&std::mem::take(&mut self.code))?;
        Ok(Program {
            code,
            items: session.keep(&self.items)?,
            listing: self,
            generated: OnceLock::new(),
        })
    }
}

/// The chunks of one AIR in one mode, ready to run.
pub(crate) struct Program {
    listing: Listing,
    code: Buffer<FusedInstruction>,
    items: Buffer<Item>,
    generated: OnceLock<Result<Vec<generated::ModuleItems>>>,
}
