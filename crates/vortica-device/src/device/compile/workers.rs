//! The threads that compile. They start on demand and end when their queues are empty.
//!
//! There are two pools, each of at most one thread a core, because a thread that has lowered its
//! priority cannot raise it again.

use std::{collections::VecDeque, num::NonZero, sync::LazyLock, thread};

use parking_lot::Mutex;

/// NVRTC recurses over expressions on the calling thread.
const STACK_BYTES: usize = 64 << 20;

type CompileTask = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Needed,
    /// Background work that only has to be loaded from disk, and so should not wait for compiles.
    Cached,
    Background,
}

#[derive(Default)]
struct CompilerPool {
    urgent: VecDeque<CompileTask>,
    ordinary: VecDeque<CompileTask>,
    threads: usize,
}

static FOREGROUND: LazyLock<Mutex<CompilerPool>> = LazyLock::new(Mutex::default);
static BACKGROUND: LazyLock<Mutex<CompilerPool>> = LazyLock::new(Mutex::default);
static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

pub(super) fn submit(class: Class, task: impl FnOnce() + Send + 'static) {
    let shared = if class == Class::Background {
        &*BACKGROUND
    } else {
        &*FOREGROUND
    };
    {
        let pool = &mut *shared.lock();
        let queue = if class == Class::Needed {
            &mut pool.urgent
        } else {
            &mut pool.ordinary
        };
        queue.push_back(Box::new(task));
        if pool.threads == *CORES {
            return;
        }
        pool.threads += 1;
    }
    let builder = thread::Builder::new()
        .name("vortica-compile".into())
        .stack_size(STACK_BYTES);
    let spawned = builder.spawn(move || {
        if class == Class::Background {
            lower_priority();
        }
        work(shared);
    });
    if spawned.is_err() {
        work(shared);
    }
}

fn work(shared: &Mutex<CompilerPool>) {
    loop {
        let mut pool = shared.lock();
        let Some(task) = pool
            .urgent
            .pop_front()
            .or_else(|| pool.ordinary.pop_front())
        else {
            pool.threads -= 1;
            return;
        };
        drop(pool);
        task();
    }
}

/// Only on Linux does each thread have a nice value of its own.
fn lower_priority() {
    if cfg!(target_os = "linux") {
        // SAFETY: the call takes no pointer.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 19) };
    }
}
