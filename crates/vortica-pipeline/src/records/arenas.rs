//! Where the records of a segment are written: an arena for each AIR.

use std::{collections::BTreeSet, iter::zip};

use openvm_circuit::arch::{Arena as _, MatrixRecordArena};
use vortica_executor::Arena;
use vortica_openvm::{Error, F, Layout};
use vortica_traces::SegmentTracer;

use super::pinned::{PinnedArenas, PinnedBuffers};

/// What the records of each AIR of a config take.
pub struct ArenaShapes(Vec<Shape>);

struct Shape {
    executes_instructions: bool,
    columns: usize,
    /// The most words of records for each row. `None` if none of our kernels makes the trace.
    record_words: Option<usize>,
}

/// The arenas of one segment.
pub enum Arenas {
    /// The records lie end to end, for our kernels.
    Pinned(PinnedArenas),
    /// Each arena is the matrix that becomes the trace of one of OpenVM's CPU chips.
    Matrices(Vec<MatrixRecordArena<F>>),
}

impl ArenaShapes {
    /// Looks for the kernel of each AIR. That compiles every field expression, so keep the result for its config.
    pub fn new(layout: &Layout) -> Self {
        let executing = BTreeSet::from_iter(layout.isa.airs.values());
        let shapes = layout.airs.iter().enumerate().map(|(number, air)| Shape {
            executes_instructions: executing.contains(&number),
            columns: layout.pk.per_air[number].vk.params.width.main_width(),
            record_words: SegmentTracer::record_words(air.as_ref()),
        });
        Self(shapes.collect())
    }

    /// Each shape, with those of a segment's `rows` that have records.
    fn with_rows(&self, rows: &[u32]) -> impl Iterator<Item = (&Shape, usize)> {
        zip(&self.0, rows).map(|(shape, &rows)| {
            (
                shape,
                rows as usize * usize::from(shape.executes_instructions),
            )
        })
    }

    /// The AIRs that have any of these `rows`, and no kernel to make them.
    pub fn without_kernels(&self, rows: &[u32]) -> impl Iterator<Item = usize> {
        let airs = self.with_rows(rows).enumerate();
        airs.filter(|(_, (shape, rows))| *rows > 0 && shape.record_words.is_none())
            .map(|(air, _)| air)
    }

    /// Empty arenas for a segment of so many `rows`. They are for our kernels if there are `buffers`, and if each AIR
    /// with rows has a kernel.
    pub fn arenas(&self, rows: &[u32], buffers: Option<&PinnedBuffers>) -> Result<Arenas, Error> {
        let shapes = self.with_rows(rows);
        if let Some(buffers) = buffers
            && self.without_kernels(rows).next().is_none()
        {
            let words = shapes.map(|(shape, rows)| rows * shape.record_words.unwrap_or(0));
            return PinnedArenas::new(buffers, words).map(Arenas::Pinned);
        }
        let matrices =
            shapes.map(|(shape, rows)| MatrixRecordArena::with_capacity(rows, shape.columns));
        Ok(Arenas::Matrices(matrices.collect()))
    }
}

impl Arenas {
    /// Has `write` put records into the empty arenas, and keeps as many words of each arena as it has taken.
    pub(super) fn fill<T>(&mut self, write: impl FnOnce(&mut [Arena]) -> T) -> T {
        let mut free = match self {
            Self::Pinned(arenas) => arenas.free(),
            Self::Matrices(matrices) => matrices.iter_mut().map(free_rows).collect(),
        };
        let room = Vec::from_iter(free.iter().map(|it| it.free.len()));
        let written = write(&mut free);
        let used = Vec::from_iter(zip(room, free).map(|(room, it)| room - it.free.len()));
        match self {
            Self::Pinned(arenas) => arenas.used = used,
            Self::Matrices(matrices) => {
                zip(matrices, used).for_each(|(it, used)| it.trace_offset = used)
            }
        }
        written
    }
}

fn free_rows(matrix: &mut MatrixRecordArena<F>) -> Arena<'_> {
    const { assert!(size_of::<F>() == size_of::<u32>()) };
    let cells = &mut matrix.trace_buffer;
    Arena {
        // SAFETY: an element is a transparent word. The chips read these cells as records, not as elements.
        free: unsafe { std::slice::from_raw_parts_mut(cells.as_mut_ptr().cast(), cells.len()) },
        columns: Some(matrix.width),
    }
}
