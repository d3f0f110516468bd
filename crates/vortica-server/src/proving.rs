//! One attempt at a request, from its stored input to its stored proof.

use std::{thread, time::Duration};

use tracing::warn;
use vortica_vm::{Arity, Cancellation, ErrorKind, Input, Program, Progress, Prover};

use crate::{
    error::{Kind, Result, caught},
    programs::Loaded,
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
    let mut has_warned = false;
    while let Err(error) = caught(|| service.end(id, &ending)) {
        if error.kind == Kind::TooLarge {
            ending = Ending::Failed(error);
            continue;
        }
        if !std::mem::replace(&mut has_warned, true) {
            warn!("the result of request {id} waits to be stored: {error}");
        }
        if service.is_draining() {
            return;
        }
        thread::sleep(STORE_RETRY_DELAY);
    }
    service.provers.forget_proved_runs();
}

fn prove(service: &Service, request: &Request, cancellation: &Cancellation) -> Result<Ending> {
    let Some(input) = service.store.input(&request.id)? else {
        return Ok(Ending::Cancelled);
    };
    let (input, entry) = (input.parse()?, service.programs.get(&request.program)?);
    let Loaded {
        prover, program, ..
    } = service.programs.load(&service.store, &entry)?;
    let mut prover = prover.clone();
    let limit = request.max_instructions.unwrap_or(u64::MAX);
    prover.set_max_instructions(limit.min(service.settings.max_instructions));
    prover.set_cancellation(cancellation.clone());

    let has_exited = Cancellation::default();
    let follow = &mut |step| {
        if let Some(running) = service.running.lock().get_mut(&request.id) {
            let progress = &mut running.progress;
            match step {
                Progress::Proving { done, total } => {
                    (progress.proofs_done, progress.proofs_total) = (done, total)
                }
                Progress::Executed => {
                    progress.guest_exited = true;
                    has_exited.cancel();
                    service.wake_scheduler();
                }
                _ => {}
            }
        }
    };
    thread::scope(|scope| {
        let ahead = scope.spawn(|| {
            look_ahead(prover.clone(), (program, &input), &has_exited)
                .inspect(|_| cancellation.cancel())
        });
        let proved =
            caught(
                || match prove_kind(&prover, (program, &input), request.kind, follow) {
                    Err(vortica_vm::Error::Cancelled) => Ok(Ending::Cancelled),
                    other => Ok(other?),
                },
            );
        has_exited.cancel();
        ahead
            .join()
            .ok()
            .flatten()
            .map_or(proved, |fault| Err(fault.into()))
    })
}

fn prove_kind(
    prover: &Prover,
    (program, input): (&Program, &Input),
    kind: ProofKind,
    follow: &mut dyn FnMut(Progress),
) -> Result<Ending, vortica_vm::Error> {
    Ok(match kind {
        ProofKind::App => {
            let run = prover.prove_app(program, input, follow)?;
            Ending::Done(RunReport::new(&run), run.proof.to_bytes()?)
        }
        ProofKind::Stark => {
            let (run, _) = prover.prove_stark(program, input, Arity::MAX, follow)?;
            Ending::Done(RunReport::new(&run), run.proof.to_bytes()?)
        }
    })
}

/// A run executes its guest no faster than the workers prove. So an endless guest would hold the cards, and the
/// queue, for minutes before it met its limit. This execution finds that or any other late fault in seconds.
fn look_ahead(
    mut prover: Prover,
    (program, input): (&Program, &Input),
    has_exited: &Cancellation,
) -> Option<vortica_vm::Error> {
    if has_exited.wait(LOOK_AHEAD_AFTER) {
        return None;
    }
    prover.set_cancellation(has_exited.clone());
    (prover.execute(program, input).err()).filter(|it| it.kind() == ErrorKind::Guest)
}
