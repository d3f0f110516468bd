//! One small proof at the first use of each hash.
//!
//! A version's number does not tell whether a backend still has the protocol that Vortica proves: forks and branches keep
//! theirs. So every backend gets this trial, and one with another protocol gives an error, and never an invalid proof.

use std::{
    any::TypeId,
    sync::{Mutex, PoisonError},
};

use tracing::subscriber::{NoSubscriber, with_default};
use vortica::{Error, GeneratedKernels, Tuning};
use vortica_testkit::{AirSpec, Case, CaseSpec, NotProved, Shape};

use crate::{GpuDevice, GpuEngine, GpuHashScheme, ProverError};

/// For each hash that has been tried: how Vortica and the backend have disagreed, if so.
static VERDICTS: Mutex<Vec<(TypeId, Option<String>)>> = Mutex::new(Vec::new());

/// Fails unless the backend's verifier accepts Vortica's proofs under `HS`. A trial that the card has failed is made again.
pub(crate) fn pass<HS: GpuHashScheme>(device: &GpuDevice) -> Result<(), ProverError> {
    let hash = TypeId::of::<HS>();
    let verdicts = || VERDICTS.lock().unwrap_or_else(PoisonError::into_inner);
    let known = verdicts().iter().find(|it| it.0 == hash).cloned();
    let rejection = match known {
        Some((_, rejection)) => rejection,
        None => {
            // Threads that start together each make their own. One that waited could be rayon's, which the trial needs.
            let rejection = prove_and_verify::<HS>(device)?;
            verdicts().push((hash, rejection.clone()));
            rejection
        }
    };
    rejection.map_or(Ok(()), |cause| Err(ProverError::OtherProtocol(cause)))
}

fn prove_and_verify<HS: GpuHashScheme>(device: &GpuDevice) -> Result<Option<String>, ProverError> {
    let params = Shape::production(9).params();
    let mut device = device.for_trial(params.clone());
    device.config.vortica.generated_kernels = GeneratedKernels::Never;
    // The proof then takes the paths of a large one, such as grinding on the card.
    device.config.vortica.tuning = Tuning::small();
    // The program's own spans and metrics are of its own proofs.
    with_default(NoSubscriber::new(), || {
        let airs = [AirSpec::with_all_parts(6), AirSpec::new(2)];
        let case = Case::new(&CaseSpec::new(params, airs));
        match case.try_with_hash_of(&GpuEngine::<HS>::on(device)) {
            Ok(_) => Ok(None),
            Err(NotProved::Rejected(cause)) => Ok(Some(cause)),
            // The case is valid, so a prover that finds fault with it disagrees with the backend too.
            Err(NotProved::Failed(ProverError::Vortica(
                error @ (Error::Traces(_) | Error::UnbalancedBus | Error::Transcript(_)),
            ))) => Ok(Some(error.to_string())),
            Err(NotProved::Failed(error)) => Err(error),
        }
    })
}
