//! Working memory that several proofs on one card take turns in.
//!
//! A proof needs little memory while it commits, and most of it in the later stages. So one proof can commit while
//! another goes through those, in a block that they share. The hashing then also fills the other's waits for the host.

use std::{fmt, sync::Arc};

use crossbeam_channel::{Receiver, Sender, unbounded};
use parking_lot::{Condvar, Mutex};
use vortica_device::{Arena, Device};

use crate::Error;

/// The bytes of each block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockSizes {
    /// The proofs that can be under way at once.
    pub proofs: usize,
    /// What each of them has to itself: its Merkle tree, and as much of its codeword as fits.
    pub own: usize,
    /// Where one proof at a time hashes the rest of its codeword.
    pub commit: usize,
    /// Where one proof at a time goes through the later stages.
    pub stages: usize,
}

/// The blocks, if they are reserved. A proof that does not fit them releases them, and takes a block of its own.
#[derive(Default)]
pub struct SharedMemory {
    blocks: Mutex<Option<Blocks>>,
    returned: Condvar,
}

struct Blocks {
    sizes: BlockSizes,
    /// The own blocks that no proof has.
    idle: Vec<Arena>,
    turns: Turns,
}

/// The blocks that one proof at a time uses.
#[derive(Clone)]
pub(crate) struct Turns {
    pub commit: Block,
    pub stages: Block,
}

/// A block as a channel that holds it between turns.
#[derive(Clone)]
pub(crate) struct Block(Sender<Arena>, Receiver<Arena>);

/// One proof's use of a block. It is dropped only once the card has finished the work in there.
pub(crate) struct Turn(Sender<Arena>, Arena);

impl Block {
    fn new(arena: Arena) -> Self {
        let (give, take) = unbounded();
        drop(Turn(give.clone(), arena));
        Self(give, take)
    }

    pub fn wait(&self) -> Turn {
        Turn(
            self.0.clone(),
            self.1.recv().expect("it has a sender itself"),
        )
    }
}

impl Turn {
    pub fn arena(&self) -> &Arena {
        &self.1
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = self.0.send(self.1.clone());
    }
}

/// One proof's place. It is dropped after the proof's stream.
pub(crate) struct Place {
    memory: Arc<SharedMemory>,
    pub sizes: BlockSizes,
    pub own: Arena,
    pub turns: Turns,
}

impl SharedMemory {
    /// Takes blocks of these `sizes` from `device`, in place of any others.
    pub fn reserve(&self, device: &Device, sizes: BlockSizes) -> Result<(), Error> {
        if self.sizes() == Some(sizes) {
            return Ok(());
        }
        self.release();
        let block = |bytes| device.alloc(bytes).map(Arena::new);
        let blocks = Blocks {
            sizes,
            turns: Turns {
                stages: Block::new(block(sizes.stages)?),
                commit: Block::new(block(sizes.commit)?),
            },
            idle: (0..sizes.proofs)
                .map(|_| block(sizes.own))
                .collect::<Result<_, _>>()?,
        };
        self.blocks.lock().get_or_insert(blocks);
        Ok(())
    }

    /// The sizes of the blocks, if there are any.
    pub fn sizes(&self) -> Option<BlockSizes> {
        self.blocks.lock().as_ref().map(|it| it.sizes)
    }

    /// Waits for the proofs that are in the blocks, and frees those.
    pub fn release(&self) {
        let mut blocks = self.blocks.lock();
        let is_in_use = |it: &mut Option<Blocks>| {
            it.as_ref()
                .is_some_and(|it| it.idle.len() < it.sizes.proofs)
        };
        self.returned.wait_while(&mut blocks, is_in_use);
        *blocks = None;
    }

    /// Waits for a place, if there are blocks.
    pub(crate) fn enter(self: &Arc<Self>) -> Option<Place> {
        let mut blocks = self.blocks.lock();
        let is_full = |it: &mut Option<Blocks>| {
            it.as_ref()
                .is_some_and(|it| it.idle.is_empty() && it.sizes.proofs > 0)
        };
        self.returned.wait_while(&mut blocks, is_full);
        let blocks = blocks.as_mut()?;
        Some(Place {
            own: blocks.idle.pop()?,
            memory: self.clone(),
            sizes: blocks.sizes,
            turns: blocks.turns.clone(),
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(blocks) = &mut *self.memory.blocks.lock() {
            blocks.idle.push(self.own.clone());
        }
        self.memory.returned.notify_all();
    }
}

impl fmt::Debug for SharedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedMemory").field(&self.sizes()).finish()
    }
}
