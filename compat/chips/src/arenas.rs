//! A segment's arenas. Those of RV32IM hold nearly all its records, and lie in one pinned buffer.

use std::{io::Cursor, thread};

use openvm_circuit::arch::{Arena, DenseRecordArena};
use vortica_vm::traces::{self, ArenaShape, RecordArenas};

use crate::pinned::{LEAST_PIECE, PinnedBuffer};

/// The longest record of an RV32IM instruction is that of a load or store, with 60 bytes.
const RECORD_BYTES: usize = 64;
/// The records for which each pinned arena has room beyond its rows, so that none is too short to be told for pinned.
const SPARE_RECORDS: usize = 4096;
/// The AIRs of RV32IM.
const PINNED_ARENAS: usize = 13;
const _: () = assert!(SPARE_RECORDS * RECORD_BYTES >= LEAST_PIECE);

/// The record arenas of one segment, which must be dropped only once the copies from them have ended.
pub struct PinnedArenas {
    /// The arena of each AIR. They come before their buffer, so that they are dropped first.
    pub(crate) arenas: Vec<DenseRecordArena>,
    _buffer: Option<PinnedBuffer>,
}

impl PinnedArenas {
    /// Pins buffers for `count` segments of so many `instructions`.
    pub(crate) fn reserve(count: usize, instructions: u64) {
        let bytes = (instructions as usize + PINNED_ARENAS * SPARE_RECORDS) * RECORD_BYTES;
        thread::scope(|scope| {
            let start =
                |_| thread::Builder::new().spawn_scoped(scope, || PinnedBuffer::take(bytes));
            let threads: Vec<_> = (0..count).flat_map(start).collect();
            // None goes back before all are taken.
            let _buffers: Vec<_> = threads.into_iter().map(|it| it.join()).collect();
        });
    }

    pub(crate) fn new(shapes: &[ArenaShape]) -> Self {
        let bytes = |shape: &ArenaShape| (shape.rows + SPARE_RECORDS) * RECORD_BYTES;
        let buffer = PinnedBuffer::take(shapes.iter().filter(|it| it.is_rv32im).map(bytes).sum());
        let mut offset = 0;
        let arenas = shapes.iter().map(|shape| {
            let Some(buffer) = buffer.as_ref().filter(|_| shape.is_rv32im) else {
                return DenseRecordArena::with_capacity(shape.rows, shape.width);
            };
            // SAFETY: the pieces lie end to end in the sum of their lengths, and stay with the buffer.
            let piece = unsafe { buffer.piece(offset, bytes(shape)) };
            offset += piece.len();
            DenseRecordArena {
                records_buffer: Cursor::new(piece),
            }
        });
        Self {
            arenas: arenas.collect(),
            _buffer: buffer,
        }
    }
}

impl RecordArenas for PinnedArenas {
    fn free(&mut self) -> Vec<traces::Arena<'_>> {
        self.arenas.free()
    }

    fn advance(&mut self, words: &[usize]) {
        self.arenas.advance(words);
    }
}
