//! The engine, and upstream's traits around the stages.

mod prover;
mod stages;
#[cfg(test)]
mod tests;
mod transport;
mod workspace;

use openvm_stark_backend::{
    AirRef, StarkEngine, SystemParams,
    memory_metering::ProvingMemoryConfig,
    proof::Proof,
    prover::{
        Coordinator, DeviceDataTransporter, DeviceMultiStarkProvingKey, Prover as _, ProvingContext,
    },
};
pub use prover::Prover;

use crate::{
    Backend, Bn254Poseidon2, DeviceChoice, Error, Hash, Options, Poseidon2, check::check_params,
    runtime::Unit, versions::memory_model,
};

/// The units that every proof needs, whatever its hash and its AIRs, the slowest to compile first.
pub(crate) const COMMON_UNITS: [&Unit; 13] = [
    &crate::gkr::UNITS[0],
    &crate::gkr::UNITS[1],
    &crate::program::INTERPRETER,
    &crate::zerocheck::UNIT,
    &crate::ntt::UNITS[0],
    &crate::ntt::UNITS[1],
    &crate::padding::UNIT,
    &crate::poly::UNIT,
    &crate::whir::UNIT,
    &crate::reduction::UNIT,
    &crate::commit::OPEN_UNIT,
    &crate::matrix::UNIT,
    &crate::runtime::SESSION_UNIT,
];

/// The engine for OpenVM's app and aggregation proofs.
pub type BabyBearPoseidon2Engine = Engine<Poseidon2>;

/// The engine for OpenVM's root proof, which its EVM wrapper takes.
pub type BabyBearBn254Poseidon2Engine = Engine<Bn254Poseidon2>;

/// A [`StarkEngine`] that proves on a GPU, with the hash `H`.
///
/// [`StarkEngine::new`] touches no device, so an engine can make keys and verify without one. It
/// proves on the device that `VORTICA_DEVICE` names.
#[derive(Clone)]
pub struct Engine<H: Hash> {
    config: H::Config,
    prover: Prover<H>,
}

impl<H: Hash> Engine<H> {
    /// An engine with explicit options. It opens the device at once, and starts to compile kernels.
    pub fn with_options(params: SystemParams, options: Options) -> Result<Self, Error> {
        check_params(&params)?;
        let engine = Self::deferred(params, options);
        engine.prover.session()?;
        Ok(engine)
    }

    /// As [`with_options`](Self::with_options), but it touches no device, and leaves every failure
    /// to the first use.
    pub fn deferred(params: SystemParams, options: Options) -> Self {
        Self::lazy(params, Ok(options))
    }

    fn lazy(params: SystemParams, options: Result<Options, Error>) -> Self {
        Self {
            config: H::config(params.clone()),
            prover: Prover::new(params, options),
        }
    }
}

impl<H: Hash> StarkEngine for Engine<H> {
    type SC = H::Config;
    type PB = Backend<H>;
    type PD = Prover<H>;
    type TS = H::Transcript;

    fn new(params: SystemParams) -> Self {
        let options = DeviceChoice::from_env().map(|device| Options {
            device,
            ..Options::default()
        });
        Self::lazy(params, options)
    }

    fn config(&self) -> &H::Config {
        &self.config
    }

    fn proving_memory_config(&self) -> ProvingMemoryConfig {
        let keeps_codeword = self
            .prover
            .options()
            .map_or(true, |options| options.keep_codeword);
        let keeps_stacked_matrix = false;
        let zerocheck_saves_memory = true;
        memory_model(
            &self.config,
            keeps_stacked_matrix,
            keeps_codeword,
            zerocheck_saves_memory,
        )
    }

    fn device(&self) -> &Prover<H> {
        &self.prover
    }

    fn initial_transcript(&self) -> H::Transcript {
        H::Transcript::default()
    }

    fn prover_from_transcript(
        &self,
        transcript: H::Transcript,
    ) -> Coordinator<H::Config, Backend<H>, Prover<H>, H::Transcript> {
        Coordinator::new(Backend::default(), self.prover.clone(), transcript)
    }

    /// Checks every constraint and bus on the device.
    ///
    /// # Panics
    /// With the [`Diagnosis`](crate::Diagnosis) if it finds a fault, as upstream's does, and if the
    /// device fails. [`Prover::diagnose`] returns either.
    fn debug(&self, airs: &[AirRef<H::Config>], ctx: &ProvingContext<Backend<H>>) {
        let key = self.prover.transport_pk_to_device(&self.keygen(airs).0);
        match self.prover.diagnose(&key, ctx) {
            Ok(diagnosis) => assert!(diagnosis.is_clean(), "{diagnosis}"),
            Err(error) => panic!("cannot check the traces: {error}"),
        }
    }

    /// Checks the traces and takes all the memory of the proof before its first stage.
    fn prove(
        &self,
        pk: &DeviceMultiStarkProvingKey<Backend<H>>,
        ctx: ProvingContext<Backend<H>>,
    ) -> Result<Proof<H::Config>, Error> {
        let ctx = ctx.into_sorted();
        let planned = self.prover.planned(pk, &ctx)?;
        Coordinator::<H::Config, _, _, _>::new(
            Backend::<H>::default(),
            planned,
            self.initial_transcript(),
        )
        .prove(pk, ctx)
    }
}
