//! The thread that starts each request when its turn comes, and keeps deadlines and expiry.

use std::{sync::Arc, thread, time::Duration};

use tracing::warn;
use vortica_runtime::Cancellation;

use crate::{
    error::{Kind, Result, caught},
    proving,
    request::{Ending, Progress, Request, now},
    service::{Running, Service},
};

/// How often it looks at the clock.
const TICK: Duration = Duration::from_millis(100);
/// One request in its tail, and the next one.
const MAX_RUNNING: usize = 2;
/// A request that has been begun so often is taken to be what kills the service.
const MAX_ATTEMPTS: u32 = 8;

/// Returns once the service is draining, and nothing is being proved.
pub fn run(service: &Arc<Service>) {
    let mut was_failing = false;
    while !(service.is_draining() && service.running.lock().is_empty()) {
        let failure = [end_late, start_next, expire]
            .map(|step| caught(|| step(service)))
            .into_iter()
            .find_map(Result::err);
        if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
            warn!("the queue waits: {error}");
        }
        was_failing = failure.is_some();
        service.wait_for_news(TICK);
    }
}

fn end_late(service: &Arc<Service>) -> Result<()> {
    let late = Ending::Failed(Kind::Deadline.because("the request's deadline has passed"));
    service
        .store
        .late_requests()?
        .iter()
        .try_for_each(|it| service.end(&it.id, &late))
}

fn expire(service: &Arc<Service>) -> Result<()> {
    service.store.finish_erasing();
    service
        .store
        .expire(now() - service.settings.keep_results.as_secs_f64())
}

/// The next request starts once the guest of the one before has exited, so that its segments fill the gaps
/// between that one's last proofs. It waits longer if its keys differ, since the workers would keep changing
/// their chips, or if either is a later attempt, so that a request that kills workers takes no other with it.
fn start_next(service: &Arc<Service>) -> Result<()> {
    if service.is_draining() || service.workers.count() == 0 {
        return Ok(());
    }
    let begun: Vec<_> = service.running.lock().keys().cloned().collect();
    let open = service.store.first_open_requests(MAX_RUNNING as u32)?;
    let Some(next) = open.into_iter().find(|it| !begun.contains(&it.id)) else {
        return Ok(());
    };
    if next.attempts >= MAX_ATTEMPTS {
        let cause = format!(
            "the service has died {} times while proving this request; see its log",
            next.attempts
        );
        return service.end(&next.id, &Ending::Failed(Kind::Machine.because(cause)));
    }
    let keys = service.programs.get(&next.program)?.keys_id.clone();
    let shares_with = (next.attempts == 0).then_some(keys);
    let mut running = service.running.lock();
    let makes_room = |it: &Running| {
        it.progress.guest_exited && shares_with.is_some() && it.shares_with == shares_with
    };
    if running.len() >= MAX_RUNNING || !running.values().all(makes_room) {
        return Ok(());
    }
    // It is listed before the store is asked, so that any ending from then on finds it.
    let id = next.id.clone();
    let cancellation = Cancellation::default();
    let entry = Running {
        cancellation: cancellation.clone(),
        progress: Progress::default(),
        shares_with,
    };
    running.insert(id.clone(), entry);
    drop(running);
    let started = start(service, next, cancellation);
    if !matches!(started, Ok(true)) {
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
