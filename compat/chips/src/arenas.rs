//! A segment's arenas. Those of RV32IM hold nearly all its records, and lie in one pinned buffer.

use std::{io::Cursor, thread};

use openvm_circuit::arch::{Arena, DenseRecordArena};
use vortica_vm::traces::{ArenaShape, RecordArenas, make_room};

use crate::pinned::{LEAST_PIECE, PinnedBuffer};

/// The longest record of an RV32IM instruction is that of a load or store, with 60 bytes.
const RECORD_BYTES: usize = 64;
/// The instructions for which each pinned arena has room beyond its rows.
const SPARE_RECORDS: usize = 4096;
/// The AIRs of RV32IM.
const PINNED_ARENAS: usize = 13;
const _: () = assert!(SPARE_RECORDS * RECORD_BYTES >= LEAST_PIECE);

/// The record arenas of one segment, which must be dropped only once the copies from them have ended.
pub struct PinnedArenas {
    /// The arena of each AIR. They come before their buffer, so that they are dropped first.
    pub(crate) arenas: Vec<DenseRecordArena>,
    /// The AIR of each pinned arena, and how far its old contents have been zeroed.
    zeroed: Vec<(usize, usize)>,
    /// The AIR of each other arena, and the bytes that it was made for.
    unpinned: Vec<(usize, usize)>,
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
}

impl RecordArenas<DenseRecordArena> for PinnedArenas {
    fn new(shapes: &[ArenaShape]) -> Self {
        let bytes = |shape: &ArenaShape| (shape.rows + SPARE_RECORDS) * RECORD_BYTES;
        let buffer = PinnedBuffer::take(shapes.iter().filter(|it| it.is_rv32im).map(bytes).sum());
        let (mut offset, mut zeroed, mut unpinned) = (0, Vec::new(), Vec::new());
        let arenas = shapes.iter().enumerate().map(|(air, shape)| {
            let Some(buffer) = buffer.as_ref().filter(|_| shape.is_rv32im) else {
                let arena = DenseRecordArena::with_capacity(shape.rows, shape.width);
                unpinned.push((air, arena.records_buffer.get_ref().len()));
                return arena;
            };
            // SAFETY: the pieces lie end to end in the sum of their lengths, and stay with the buffer.
            let piece = unsafe { buffer.piece(offset, bytes(shape)) };
            offset += piece.len();
            zeroed.push((air, 0));
            DenseRecordArena {
                records_buffer: Cursor::new(piece),
            }
        });
        Self {
            arenas: arenas.collect(),
            zeroed,
            unpinned,
            _buffer: buffer,
        }
    }

    fn unzeroed(&mut self) -> &mut [DenseRecordArena] {
        &mut self.arenas
    }

    /// OpenVM's executors expect zeros, and check no bounds. Zeroing just ahead of them leaves the memory in
    /// the cache for their writes.
    fn fill<R>(
        &mut self,
        instructions: u64,
        execute: impl FnOnce(&mut Vec<DenseRecordArena>) -> R,
    ) -> Option<R> {
        for (air, zeroed) in &mut self.zeroed {
            let records = &mut self.arenas[*air].records_buffer;
            let end =
                (records.position() as usize + instructions as usize * RECORD_BYTES).max(*zeroed);
            records.get_mut().get_mut(*zeroed..end)?.fill(0);
            *zeroed = end;
        }
        for &(air, bytes) in &self.unpinned {
            make_room(&mut self.arenas[air], bytes, instructions)?;
        }
        Some(execute(&mut self.arenas))
    }
}
