//! A key and traces, and what the reference prover makes of them.

use std::sync::Arc;

use openvm_stark_backend::{
    AirRef, PartitionedBaseAir, ProverError, StarkEngine, StarkProtocolConfig, SystemParams,
    keygen::{MultiStarkKeygenBuilder, types::MultiStarkProvingKey},
    proof::Proof,
    prover::{
        AirProvingContext, ColMajorMatrix, CommittedTraceData, DeviceDataTransporter,
        ProvingContext, RefProverError, TraceCommitter,
    },
    verifier::VerifierError,
};
use rand::{SeedableRng, rngs::StdRng};

use crate::{
    Air, CaseSpec, Config, EF, F, Fill, HostBackend, Presence, ReferenceEngine, Stock,
    air::Witness,
    commit_cached,
    generate::random_air,
    reference::{alone_on_big_stack, on_big_stack},
};

/// Why a case has no valid proof.
#[derive(Debug)]
pub enum NotProved<E> {
    /// The prover has given this error.
    Failed(E),
    /// The verifier has rejected its proof, for this cause.
    Rejected(String),
}

/// The inputs of one proof. Constructors panic on AIRs that the stock key generator refuses.
pub struct Case {
    /// The proving key, which holds the system parameters.
    pub pk: MultiStarkProvingKey<Config>,
    /// A valid witness, in the key's order.
    pub ctx: ProvingContext<HostBackend>,
    /// The AIRs that the case was made from, without their receivers.
    given: Vec<Air>,
    /// For each of those that exports: its AIR id and its receiver.
    receivers: Vec<(usize, Air)>,
}

impl Case {
    /// The case of [`CaseSpec::from_seed`].
    pub fn from_seed(seed: u64) -> Self {
        Self::new(&CaseSpec::from_seed(seed))
    }

    /// Draws the AIRs of `spec`, named `Random0`, `Random1` and so on, and a witness.
    pub fn new(spec: &CaseSpec) -> Self {
        let rng = &mut StdRng::seed_from_u64(!spec.seed);
        let degree = spec.params.max_constraint_degree;
        let airs = spec
            .airs
            .iter()
            .enumerate()
            .map(|(id, air)| random_air(format!("Random{id}"), air, degree, spec.fill, rng))
            .collect();
        Self::from_airs(spec.params.clone(), airs, spec.fill, spec.seed)
    }

    /// Makes the key of `airs` and draws a witness.
    pub fn from_airs(params: SystemParams, airs: Vec<Air>, fill: Fill, seed: u64) -> Self {
        let receivers: Vec<_> = airs
            .iter()
            .enumerate()
            .filter_map(|(id, air)| Some((id, air.receiver()?)))
            .collect();
        let all: Vec<&Air> = airs
            .iter()
            .chain(receivers.iter().map(|(_, air)| air))
            .collect();
        let mut case = Self {
            pk: alone_on_big_stack(|| keygen(Config::default_from_params(params), &all)),
            ctx: ProvingContext::new(Vec::new()),
            given: airs,
            receivers,
        };
        case.redraw(fill, seed, |_, _| {});
        case
    }

    /// Draws another witness for the same key. `adjust` may first change the height of each AIR
    /// without a preprocessed trace, and the presence of each optional one.
    pub fn redraw(&mut self, fill: Fill, seed: u64, mut adjust: impl FnMut(usize, &mut Air)) {
        let rng = &mut StdRng::seed_from_u64(seed.rotate_left(32) ^ 1);
        let first_receiver = self.given.len();
        let mut per_trace = Vec::new();
        for (id, air) in self.given.iter_mut().enumerate() {
            adjust(id, air);
            if air.presence == Presence::Absent {
                continue;
            }
            let Witness {
                cached,
                common,
                public_values,
                exported,
            } = air.witness(fill, rng);
            let cached = cached
                .into_iter()
                .map(|trace| commit_cached(&self.pk.params, trace))
                .collect();
            per_trace.push((id, AirProvingContext::new(cached, common, public_values)));
            if let Some(index) = self.receivers.iter().position(|(sender, _)| *sender == id) {
                let width = PartitionedBaseAir::<F>::common_main_width(&self.receivers[index].1);
                let trace = AirProvingContext::simple_no_pis(ColMajorMatrix::new(exported, width));
                per_trace.push((first_receiver + index, trace));
            }
        }
        per_trace.sort_by_key(|(id, _)| *id);
        self.ctx = ProvingContext::new(per_trace);
    }

    /// The system parameters.
    pub fn params(&self) -> &SystemParams {
        &self.pk.params
    }

    /// Every AIR of the key, in its order.
    pub fn airs(&self) -> Vec<AirRef<Config>> {
        self.all_airs()
            .map(|air| Arc::new(air.clone()) as AirRef<Config>)
            .collect()
    }

    fn all_airs(&self) -> impl Iterator<Item = &Air> {
        self.given
            .iter()
            .chain(self.receivers.iter().map(|(_, air)| air))
    }

    /// [`try_with_hash_of`](Self::try_with_hash_of), for a test.
    ///
    /// # Panics
    /// If that fails.
    pub fn prove_with_hash_of<E: StarkEngine<SC: Stock>>(&self, engine: &E) -> Proof<E::SC> {
        self.try_with_hash_of(engine).expect("the case is proved")
    }

    /// Makes the key again for the hash of `engine`, commits to the cached traces there, proves,
    /// and has the backend's verifier check the proof.
    pub fn try_with_hash_of<E: StarkEngine<SC: Stock>>(
        &self,
        engine: &E,
    ) -> Result<Proof<E::SC>, NotProved<ProverError<E>>> {
        let device = engine.device();
        let pk = keygen(
            engine.config().clone(),
            &self.all_airs().collect::<Vec<_>>(),
        );
        let commit = |cached: &CommittedTraceData<HostBackend>| {
            let trace = device.transport_matrix_to_device(&cached.trace);
            let (commitment, data) = device.commit(&[&trace])?;
            Ok::<_, ProverError<E>>(CommittedTraceData {
                commitment,
                trace,
                data: Arc::new(data),
            })
        };
        let mut per_trace = Vec::new();
        for (id, air) in &self.ctx.per_trace {
            let cached: Result<_, _> = air.cached_mains.iter().map(commit).collect();
            let cached = cached.map_err(NotProved::Failed)?;
            let common = device.transport_matrix_to_device(&air.common_main);
            let traces = AirProvingContext::new(cached, common, air.public_values.clone());
            per_trace.push((*id, traces));
        }
        let key = device.transport_pk_to_device(&pk);
        let proof = engine.prove(&key, ProvingContext::new(per_trace));
        let proof = proof.map_err(NotProved::Failed)?;
        match E::SC::verify(&pk.get_vk(), &proof) {
            Ok(()) => Ok(proof),
            Err(cause) => Err(NotProved::Rejected(cause.to_string())),
        }
    }

    /// The one proof that a reproducible prover may make.
    pub fn reference_proof(&self) -> Result<Proof<Config>, RefProverError> {
        on_big_stack(|| self.prove(&ReferenceEngine::new(self.params().clone())))
    }

    /// Transports the key and the traces to the device of `engine`, and proves.
    pub fn prove<E: StarkEngine<SC = Config>>(
        &self,
        engine: &E,
    ) -> Result<Proof<Config>, ProverError<E>> {
        let device = engine.device();
        let pk = device.transport_pk_to_device(&self.pk);
        engine.prove(&pk, device.transport_proving_ctx_to_device(&self.ctx))
    }

    /// Runs the stock verifier.
    pub fn verify(&self, proof: &Proof<Config>) -> Result<(), VerifierError<EF>> {
        let engine = ReferenceEngine::new(self.params().clone());
        on_big_stack(|| engine.verify(&self.pk.get_vk(), proof))
    }
}

fn keygen<SC: StarkProtocolConfig<F = F>>(config: SC, airs: &[&Air]) -> MultiStarkProvingKey<SC> {
    let mut builder = MultiStarkKeygenBuilder::new(config);
    for &air in airs {
        let shared = Arc::new(air.clone());
        match air.presence {
            Presence::Required => builder.add_required_air(shared),
            Presence::Optional | Presence::Absent => builder.add_air(shared),
        };
    }
    let mut pk = builder.generate_pk().expect("the AIRs suit the parameters");
    // The key generator names an AIR after its Rust type. Names are not part of the key's hash.
    for (key, air) in pk.per_air.iter_mut().zip(airs) {
        key.air_name.clone_from(&air.name);
    }
    pk
}
