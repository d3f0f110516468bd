//! The threads that compile. They start on demand and end when their queues are empty.
//!
//! There are two crews, each of at most one thread a core, because a thread that has lowered its
//! priority cannot raise it again.

use std::{collections::VecDeque, num::NonZero, sync::LazyLock, thread};

use parking_lot::Mutex;

/// NVRTC recurses over expressions on the calling thread.
const STACK_BYTES: usize = 64 << 20;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Needed,
    /// Background work that only has to be loaded from disk, and so should not wait for compiles.
    Cached,
    Background,
}

#[derive(Default)]
struct Crew {
    urgent: VecDeque<Job>,
    ordinary: VecDeque<Job>,
    threads: usize,
}

static FOREGROUND: LazyLock<Mutex<Crew>> = LazyLock::new(Mutex::default);
static BACKGROUND: LazyLock<Mutex<Crew>> = LazyLock::new(Mutex::default);
static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

pub(super) fn submit(class: Class, job: impl FnOnce() + Send + 'static) {
    let shared = if class == Class::Background {
        &*BACKGROUND
    } else {
        &*FOREGROUND
    };
    {
        let crew = &mut *shared.lock();
        let queue = if class == Class::Needed {
            &mut crew.urgent
        } else {
            &mut crew.ordinary
        };
        queue.push_back(Box::new(job));
        if crew.threads == *CORES {
            return;
        }
        crew.threads += 1;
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

fn work(shared: &Mutex<Crew>) {
    loop {
        let mut crew = shared.lock();
        let Some(job) = crew
            .urgent
            .pop_front()
            .or_else(|| crew.ordinary.pop_front())
        else {
            crew.threads -= 1;
            return;
        };
        drop(crew);
        job();
    }
}

/// Only on Linux does each thread have a nice value of its own.
fn lower_priority() {
    if cfg!(target_os = "linux") {
        // SAFETY: the call takes no pointer.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 19) };
    }
}
