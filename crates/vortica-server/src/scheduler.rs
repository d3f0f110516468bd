//! The thread that starts each request when its turn comes, and keeps deadlines and expiry.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use tracing::warn;
use vortica_runtime::{Cancellation, Counts, Underway, needs_another_run, resident_memory};

use crate::{
    clock::SteadyClock,
    error::{Kind, Result, caught},
    proving,
    request::{Request, Time, now},
    service::{Running, Service},
};

/// How often it looks at the clock.
const TICK: Duration = Duration::from_millis(100);
/// A step of the system's clock counts after so long, or after the time for which results are kept if that is shorter.
const PROBATION: Duration = Duration::from_secs(600);
/// A card holds the keys of so many configs.
const CONFIGS_AT_ONCE: usize = 2;
/// A request that has been begun so often is taken to be what kills the service.
const MAX_ATTEMPTS: u32 = 8;
/// So many damaged requests in a row can be passed over, if they cannot even be stored as failed.
const DAMAGED: usize = 16;

/// Returns once the service is draining, and nothing is being proved.
pub fn run(service: &Arc<Service>) {
    let mut clock = SteadyClock::new(PROBATION.min(service.settings.keep_results));
    let memory = service.settings.memory();
    let mut was_failing = false;
    while !(service.is_draining() && service.running.lock().is_empty()) {
        let now = clock.now();
        let results = [
            caught(|| end_late(service, now)),
            caught(|| start_next(service, memory)),
            caught(|| expire(service, clock.is_settled().then_some(now))),
        ];
        for (id, ending) in service.store.take_damaged() {
            service.has_ended(&id, &ending);
        }
        // A restart would not empty a full disk.
        if results[1]
            .as_ref()
            .err()
            .is_none_or(|it| it.kind == Kind::DiskFull)
        {
            *service.scheduled.lock() = Instant::now();
        }
        let failure = results.into_iter().find_map(Result::err);
        if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
            warn!("the queue waits: {error}");
        }
        was_failing = failure.is_some();
        service.wait_for_news(TICK);
    }
}

fn end_late(service: &Service, now: Time) -> Result<()> {
    let late = Kind::Deadline
        .because("the request's deadline has passed")
        .into();
    let requests = service.store.late_requests(now)?;
    requests
        .iter()
        .try_for_each(|it| service.end(&it.id, &late))
}

fn expire(service: &Service, now: Option<Time>) -> Result<()> {
    service.store.finish_erasing();
    let kept = service.settings.keep_results.as_secs_f64();
    now.map_or(Ok(()), |now| service.store.expire(now - kept))
}

/// Whether the `workers` need another request, and this process has the `memory` for one.
fn has_room(running: &HashMap<String, Running>, workers: usize, memory: u64) -> bool {
    let underway = |it: &Running| Underway {
        age: it.started.elapsed(),
        is_loading: it.is_loading,
        counts: it.counts,
    };
    needs_another_run(&Vec::from_iter(running.values().map(underway)), workers)
        && !running.values().any(|it| it.is_alone)
        && (running.is_empty() || resident_memory().is_none_or(|it| it < memory))
}

/// Starts the first request in the queue, if there is room. None passes it, so that priorities hold. A later attempt runs alone,
/// so that a request that kills workers takes no other with it.
fn start_next(service: &Arc<Service>, memory: u64) -> Result<()> {
    if service.is_draining() || !has_room(&service.running.lock(), service.workers.count(), memory)
    {
        return Ok(());
    }
    let begun = HashSet::<String>::from_iter(service.running.lock().keys().cloned());
    let open = service
        .store
        .first_open_requests((begun.len() + 1 + DAMAGED) as u32)?;
    let is_next = |it: &Request| !it.state.has_ended() && !begun.contains(&it.id);
    let Some(next) = open.into_iter().find(is_next) else {
        return Ok(());
    };
    if next.attempts >= MAX_ATTEMPTS {
        let cause = format!(
            "the service has died {} times while proving this request; see its log",
            next.attempts
        );
        return service.end(&next.id, &Kind::Machine.because(cause).into());
    }
    let entry = Running {
        cancellation: Cancellation::default(),
        started: Instant::now(),
        is_loading: false,
        counts: Counts::default(),
        keys: match service.programs.get(&next.program) {
            Ok(program) => program.keys_id.clone(),
            Err(error) => return service.end(&next.id, &error.into()),
        },
        is_alone: next.attempts > 0,
    };
    let mut running = service.running.lock();
    let configs = HashSet::<_>::from_iter(running.values().chain([&entry]).map(|it| &it.keys));
    if configs.len() > CONFIGS_AT_ONCE || entry.is_alone && !running.is_empty() {
        return Ok(());
    }
    // It is listed before the store is asked, so that any ending from then on finds it.
    let (id, cancellation) = (next.id.clone(), entry.cancellation.clone());
    running.insert(id.clone(), entry);
    drop(running);
    let started = start(service, next, cancellation);
    if matches!(started, Ok(true)) {
        service.wake_scheduler();
    } else {
        service.running.lock().remove(&id);
    }
    started.map(drop)
}

/// Returns `false` if the request has ended meanwhile.
fn start(service: &Arc<Service>, request: Request, cancellation: Cancellation) -> Result<bool> {
    if !service.store.begin_attempt(&request.id)? {
        return Ok(false);
    }
    if request.attempts == 0 {
        service.metrics.wait.observe(now() - request.submitted_at);
    }
    let service = service.clone();
    let prove = move || {
        proving::attempt(&service, &request, &cancellation);
        service.running.lock().remove(&request.id);
        service.wake_scheduler();
    };
    thread::Builder::new()
        .name("request".into())
        .spawn(prove)
        .map_err(|cause| Kind::Machine.because(format_args!("cannot start a thread: {cause}")))?;
    Ok(true)
}
