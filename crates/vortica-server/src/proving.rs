//! One attempt at a request, from its stored input to its stored proof.

use std::{io, sync::Arc, thread, time::Duration};

use backon::{BlockingRetryable, ConstantBuilder};
use parking_lot::Mutex;
use tracing::warn;
use vortica_openvm::{Arity, Error, Run};
use vortica_runtime::{Cancellation, ErrorKind, Progress};
use vortica_sdk::{Client, Control, execute};

use crate::{
    error::{Kind, Result, caught},
    request::{Ending, ProofKind, Request, RunReport},
    service::Service,
};

/// A request that fails by the machine's fault goes back to the queue, until it has had so many attempts.
const ATTEMPTS: u32 = 3;
const STORE_RETRY_DELAY: Duration = Duration::from_secs(1);
/// A guest that has not exited after this long is executed to its end by itself.
const LOOK_AHEAD_AFTER: Duration = Duration::from_secs(2);

/// `request` is as it was before this attempt.
pub fn attempt(service: &Service, request: &Request, cancellation: &Cancellation) {
    let id = &request.id;
    let mut ending = match caught(|| prove(service, request, cancellation)) {
        Ok(ending) => ending,
        Err(error) if error.kind == Kind::Machine && request.attempts + 1 < ATTEMPTS => {
            return warn!("request {id} will be tried again: {:?}", error.message);
        }
        Err(error) => Ending::Failed(error),
    };
    // The result waits in memory for room on the disk. If the service stops first, it is made again.
    let store = || match caught(|| service.end(id, &ending)) {
        Err(error) if error.kind == Kind::TooLarge => {
            ending = Ending::Failed(error);
            caught(|| service.end(id, &ending))
        }
        stored => stored,
    };
    let mut has_warned = false;
    let pauses = ConstantBuilder::new()
        .with_delay(STORE_RETRY_DELAY)
        .without_max_times();
    let storing = store.retry(pauses).notify(|error, _| {
        if !std::mem::replace(&mut has_warned, true) {
            warn!("the result of request {id} waits to be stored: {error}");
        }
    });
    if storing.when(|_| !service.is_draining()).call().is_ok() {
        service.workers.forget_proved_runs();
    }
}

fn prove(service: &Service, request: &Request, cancellation: &Cancellation) -> Result<Ending> {
    let Some(input) = service.store.input(&request.id)? else {
        return Ok(Ending::Cancelled);
    };
    let input = input.parse()?;
    let entry = service.programs.get(&request.program)?;
    let loaded = service.programs.load(&service.store, &entry)?;
    let limit = request.max_instructions.unwrap_or(u64::MAX);
    let run = Run {
        program: loaded.program.clone(),
        input,
        max_instructions: Some(limit.min(service.settings.max_instructions)),
        // Guests are untrusted, and could fill or forge the log.
        prints: Arc::new(Mutex::new(io::sink())),
    };
    let has_exited = Cancellation::default();
    let follow = |step| {
        if let Progress::Proving(counts) = step
            && let Some(running) = service.running.lock().get_mut(&request.id)
        {
            let progress = &mut running.progress;
            progress.proofs_done = counts.proved;
            progress.proofs_total = counts.proofs;
            if counts.complete && !std::mem::replace(&mut progress.guest_exited, true) {
                has_exited.cancel();
                service.wake_scheduler();
            }
        }
    };
    let control = Control {
        work_dir: None,
        cancellation: cancellation.clone(),
        progress: &follow,
    };
    thread::scope(|scope| {
        let ahead = scope.spawn(|| {
            look_ahead(&loaded.client, &run, &has_exited).inspect(|_| cancellation.cancel())
        });
        let proved = caught(
            || match prove_kind(&loaded.client, &run, request.kind, &control) {
                Err(Error::Cancelled) => Ok(Ending::Cancelled),
                other => Ok(other?),
            },
        );
        has_exited.cancel();
        let fault = ahead.join().ok().flatten();
        fault.map_or(proved, |fault| Err(fault.into()))
    })
}

fn prove_kind(
    client: &Client,
    run: &Run,
    kind: ProofKind,
    control: &Control,
) -> Result<Ending, Error> {
    let proved = match kind {
        ProofKind::App => client
            .prove_app(run, control)?
            .try_map(|it| it.to_bytes())?,
        ProofKind::Stark => {
            let (proved, _) = client.prove_stark(run, Arity::MAX, control)?;
            proved.try_map(|it| it.to_bytes())?
        }
    };
    Ok(Ending::Done(RunReport::new(&proved), proved.proof))
}

/// A run executes its guest no faster than the workers prove. So an endless guest would hold the cards, and the
/// queue, for minutes before it met its limit. This execution finds that or any other late fault in seconds.
fn look_ahead(client: &Client, run: &Run, has_exited: &Cancellation) -> Option<Error> {
    if has_exited.wait(LOOK_AHEAD_AFTER) {
        return None;
    }
    let failure = execute(client.keys(), run, has_exited).err();
    failure.filter(|it| it.kind() == ErrorKind::Guest)
}
