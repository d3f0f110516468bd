//! Memory from another library's pool, and arenas that take turns in it.

mod common;

use std::{
    sync::{Barrier, Mutex, mpsc},
    thread,
};

use common::{alone, device};
use vortica_device::{Buffer, Error, Pool, Result};

const SLOT_BYTES: usize = 1 << 20;

/// A few slots of one size.
struct Slots {
    free: Mutex<Vec<u64>>,
    refusals: mpsc::Sender<()>,
    _memory: Buffer<u8>,
}

// SAFETY: the slots are disjoint, aligned parts of a buffer that is never freed.
unsafe impl Pool for Slots {
    fn take(&self, bytes: usize) -> Result<u64> {
        let slot = (bytes <= SLOT_BYTES).then(|| self.free.lock().unwrap().pop());
        slot.flatten().ok_or_else(|| {
            self.refusals.send(()).unwrap();
            Error::OutOfMemory {
                requested: bytes as u64,
                free: 0,
            }
        })
    }

    unsafe fn give_back(&self, address: u64) {
        self.free.lock().unwrap().push(address);
    }
}

/// Gives the device a pool of `count` slots. The receiver hears of each request that is refused.
fn install(count: usize) -> (&'static Slots, mpsc::Receiver<()>) {
    let memory = device().alloc::<u8>(count * SLOT_BYTES).unwrap();
    let addresses = (0..count).map(|slot| memory.ptr().add(slot * SLOT_BYTES).address());
    let (refusals, refused) = mpsc::channel();
    let free = Mutex::new(addresses.collect());
    let slots = Box::leak(Box::new(Slots {
        free,
        refusals,
        _memory: memory,
    }));
    device().take_memory_from(slots);
    (slots, refused)
}

#[test]
fn buffers_and_arenas_return_to_the_pool_when_they_end() {
    alone(&[], || {
        let from_the_driver = device().alloc::<u32>(5).unwrap();
        let (slots, _refused) = install(2);
        let free = || slots.free.lock().unwrap().len();
        let buffer = device().alloc::<u32>(5).unwrap();
        let stream = device().stream().unwrap();
        drop((stream.arena(100).unwrap(), from_the_driver));
        assert_eq!(free(), 0, "the stream may still have work in the arena");
        drop(stream);
        assert_eq!(free(), 1);
        drop(buffer);
        assert_eq!(free(), 2);
    });
}

#[test]
fn an_arena_waits_for_that_of_another_thread() {
    alone(&[], || {
        let (_, refused) = install(1);
        let stream = device().stream().unwrap();
        stream.arena(100).unwrap();
        let waiter = thread::spawn(|| device().stream()?.arena(100).map(drop));
        // It asks again after freeing what it can.
        assert_eq!(refused.iter().take(2).count(), 2);
        drop(stream);
        waiter.join().unwrap().unwrap();
    });
}

#[test]
fn an_arena_that_no_wait_can_make_room_for_is_refused() {
    alone(&[], || {
        let (_, _refused) = install(2);
        let is_refused = |result| matches!(result, Err(Error::OutOfMemory { .. }));
        assert!(is_refused(device().stream().unwrap().arena(SLOT_BYTES + 1)));

        let together = Barrier::new(2);
        let wants_two = || {
            let stream = device().stream().unwrap();
            stream.arena(100).unwrap();
            together.wait();
            assert!(is_refused(stream.arena(100)));
            together.wait();
        };
        thread::scope(|scope| {
            scope.spawn(wants_two);
            wants_two();
        });
    });
}
