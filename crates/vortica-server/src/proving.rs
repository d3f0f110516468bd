//! One attempt at a request, from its stored input to its stored proof.

use std::{sync::Arc, thread, time::Duration};

use backon::{BlockingRetryable, ConstantBuilder};
use parking_lot::Mutex;
use tracing::{info, warn};
use vortica_openvm::{Arity, Children, Error, Run};
use vortica_runtime::{Cancellation, ErrorKind, Progress};
use vortica_sdk::{Client, Control, Source, execute};

use crate::{
    error::{Kind, Result, caught},
    input::Parsed,
    prints::LastPrints,
    request::{Ending, Request, RunReport},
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
        Err(error) => error.into(),
    };
    // The result waits in memory for room on the disk. If the service stops first, it is made again.
    let store = || match caught(|| service.end(id, &ending)) {
        Err(error) if error.kind == Kind::TooLarge => {
            ending = error.into();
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
    let Parsed {
        mut input,
        children,
        earlier,
    } = input.parse()?;
    let entry = service.programs.get(&request.program)?;
    let loaded = service.programs.load(&service.store, &entry)?;
    input.add_children(Children::new(loaded.client.keys(), children)?);
    let limit = request.max_instructions.unwrap_or(u64::MAX);
    let run_with = |prints: &Arc<Mutex<LastPrints>>| Run {
        program: loaded.program.clone(),
        input: input.clone(),
        max_instructions: Some(limit.min(service.settings.max_instructions)),
        prints: prints.clone(),
    };
    let (prints, prints_ahead) = Default::default();
    let (run, run_ahead) = (run_with(&prints), run_with(&prints_ahead));
    let client = loaded.client.among(service.store.open_requests()? as usize);
    let has_exited = Cancellation::default();
    let source = earlier
        .as_ref()
        .map_or(Source::Run(&run, Arity::MAX), |proof| {
            Source::Proof(&run.program, proof)
        });
    if earlier.is_some() {
        has_exited.cancel();
    }
    let follow = |step| {
        if let Some(running) = service.running.lock().get_mut(&request.id) {
            running.is_loading = step == Progress::Loading;
            if let Progress::Proving(counts) = step {
                running.counts = counts;
            }
            if running.counts.complete {
                has_exited.cancel();
            }
            service.wake_scheduler();
        }
    };
    let control = Control {
        work_dir: None,
        cancellation: cancellation.clone(),
        progress: &follow,
    };
    thread::scope(|scope| {
        let ahead = scope.spawn(|| {
            look_ahead(&client, &run_ahead, &has_exited).inspect(|_| cancellation.cancel())
        });
        let proved = caught(|| {
            let evm = service.settings.evm.as_ref();
            let (proved, baseline) =
                match client.prove_file(request.kind.into(), source, evm, &control) {
                    Err(Error::Cancelled) => return Ok(Ending::Cancelled),
                    other => other?,
                };
            if let Some(baseline) = baseline {
                entry.baseline.get_or_init(|| baseline);
            }
            info!(
                "request {} has had proofs from {:?}",
                request.id, proved.workers
            );
            Ok(Ending::Done(RunReport::new(&proved), proved.proof))
        });
        has_exited.cancel();
        match (ahead.join().ok().flatten(), proved) {
            (Some(fault), _) => Ok(Ending::Failed(fault.into(), prints_ahead.lock().text())),
            (None, Err(fault)) if fault.kind == Kind::Guest => {
                Ok(Ending::Failed(fault, prints.lock().text()))
            }
            (None, proved) => proved,
        }
    })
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
