//! A thread's own copy of the guest, which it moves from one checkpoint to another.

use std::sync::Arc;

use itertools::EitherOrBoth;
use openvm_circuit::{
    arch::{AddressSpaceHostLayout, MemoryConfig},
    system::memory::{
        AddressMap,
        online::{GuestMemory, LinearMemory},
    },
};

use super::Guest;
use crate::{
    Error, Input, Step,
    calls::guard,
    checkpoint::{Checkpoint, PAGE_BYTES, Page, PageId, ZERO_PAGE},
};

/// Guest memory, and the checkpoint that it is known to hold. Moving it to another writes only the pages
/// that differ, and never goes through the address space.
pub struct GuestCopy {
    pointer_bits: usize,
    /// `None` while it is lent to an execution, and for good if that fails.
    memory: Option<GuestMemory>,
    holds: Arc<Checkpoint>,
    /// Pages that have been executed on since.
    touched: Vec<PageId>,
}

impl GuestCopy {
    /// A guest whose memory is all zeros.
    pub fn new(config: &MemoryConfig) -> Result<Self, Error> {
        let memory = guard(Step::LoadMemory, || {
            GuestMemory::new(AddressMap::from_mem_config(config))
        })?;
        #[cfg(target_os = "linux")]
        ask_for_huge_pages(&memory);
        Ok(Self {
            pointer_bits: config.pointer_max_bits,
            memory: Some(memory),
            holds: Arc::default(),
            touched: Vec::new(),
        })
    }

    /// Moves the memory to `state`.
    pub fn restore(&mut self, state: &Arc<Checkpoint>) -> Result<(), Error> {
        let memory = self.memory.as_mut().expect(LOST);
        for pair in self.holds.pages_beside(state) {
            match pair {
                EitherOrBoth::Both((_, old), (_, new)) if Arc::ptr_eq(old, new) => {}
                EitherOrBoth::Both(_, (id, new)) | EitherOrBoth::Right((id, new)) => {
                    write(memory, *id, new)?;
                }
                EitherOrBoth::Left((id, _)) => write(memory, *id, ZERO_PAGE)?,
            }
        }
        self.touched
            .drain(..)
            .try_for_each(|id| write(memory, id, state.page(id)))?;
        self.holds = state.clone();
        Ok(())
    }

    /// The restored memory.
    pub fn memory(&self) -> &GuestMemory {
        self.memory.as_ref().expect(LOST)
    }

    /// The restored state, to execute from.
    pub fn lend(&mut self, input: &Input) -> Guest {
        Guest {
            input: input.clone(),
            pointer_bits: self.pointer_bits,
            memory: self.memory.take().expect(LOST),
            position: self.holds.position.clone(),
            known_hints: self.holds.hints.clone().into(),
        }
    }

    /// Takes back the memory of [`lend`](Self::lend), with the address space and the cell of each access
    /// since, in order.
    pub fn take_back(&mut self, memory: GuestMemory, accesses: impl Iterator<Item = (u32, u32)>) {
        for (space, cell) in accesses {
            let id = PageId::of(space, cell as usize * cell_bytes(&memory, space));
            if self.touched.last() != Some(&id) {
                self.touched.push(id);
            }
        }
        self.memory = Some(memory);
    }
}

const LOST: &str = "a guest is not used after it has failed";

fn cell_bytes(memory: &GuestMemory, space: u32) -> usize {
    memory.memory.config[space as usize].layout.size()
}

fn write(memory: &mut GuestMemory, id: PageId, page: &Page) -> Result<(), Error> {
    let space = memory.memory.get_memory_mut().get_mut(id.space as usize);
    let rest = space.and_then(|space| space.as_mut_slice().get_mut(id.first_byte()..));
    let rest = rest.unwrap_or_default();
    let (inside, beyond) = page.split_at(rest.len().min(PAGE_BYTES));
    if beyond.iter().any(|&byte| byte != 0) {
        return Err(Error::OpenVm {
            step: Step::LoadMemory,
            cause: format!(
                "the page at {:#x} of address space {} is outside the config's memory",
                id.first_byte(),
                id.space
            ),
        });
    }
    rest[..inside.len()].copy_from_slice(inside);
    Ok(())
}

/// The CPU chips read all of `memory`, and in pages of 4 KiB its faults would take longer than that.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(memory: &GuestMemory) {
    for space in memory.memory.get_memory() {
        let bytes = space.as_slice();
        // SAFETY: this advice changes no contents. A kernel that declines it is only slower.
        unsafe { libc::madvise(bytes.as_ptr() as _, bytes.len(), libc::MADV_HUGEPAGE) };
    }
}
