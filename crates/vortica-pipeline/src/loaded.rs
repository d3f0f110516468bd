//! A device, and the keys and programs that stay loaded on it.

use std::{num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use once_cell::sync::OnceCell;
use openvm_stark_backend::{p3_field::PrimeCharacteristicRing, p3_matrix::dense::RowMajorMatrix};
use openvm_stark_sdk::config::app_params_with_100_bits_security;
use parking_lot::Mutex;
use tracing::info_span;
use vortica_openvm::{
    Circuit, F, Keys, Program,
    evm::EvmWorker,
    wire::{self, Hash},
};
use vortica_runtime::{Failure, Result};

use crate::{
    PartVerifier,
    aggregation::{Circuits, NodeTracegen},
    messages::KeySpec,
    provers::{Committed, Cpu, Key, Prover},
    records::ArenaShapes,
};

/// Configs whose keys stay on a device that serves any.
const CONFIGS: NonZeroUsize = NonZeroUsize::new(2).unwrap();
/// Programs whose commitments stay on the device, for each config.
const PROGRAMS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

pub(crate) struct LoadedDevice<P: NodeTracegen> {
    /// The one config that the device serves, if it does not serve any.
    pub only: Option<Arc<LoadedKeys<P>>>,
    /// What makes SNARKs, if the worker takes those jobs.
    pub evm: Option<EvmWorker>,
    /// The keys that were used last, by the hash of their config.
    recent: Mutex<LruCache<Hash, Arc<LoadedKeys<P>>>>,
    /// The prover is dropped last, so that it gives back the keys' memory too.
    pub prover: P,
}

/// The keys of one config on a device. Each is loaded when it is first needed.
pub(crate) struct LoadedKeys<P: NodeTracegen> {
    pub keys: Arc<Keys>,
    pub verifier: PartVerifier,
    shapes: OnceCell<ArenaShapes>,
    app: OnceCell<Key<P>>,
    pub circuits: Circuits<P>,
    programs: Mutex<LruCache<Hash, Arc<LoadedProgram<P>>>>,
}

pub(crate) struct LoadedProgram<P: Prover> {
    pub program: Program,
    pub committed: Committed<P>,
}

impl<P: NodeTracegen> LoadedDevice<P> {
    pub fn new(prover: P, only: Option<Arc<Keys>>, evm: Option<EvmWorker>) -> Self {
        Self {
            prover,
            evm,
            only: only.map(LoadedKeys::new),
            recent: Mutex::new(LruCache::new(CONFIGS)),
        }
    }

    /// The keys with which the device would do a run under `spec`.
    pub fn keys(&self, spec: &KeySpec) -> Result<Arc<LoadedKeys<P>>> {
        if let Some(only) = &self.only {
            return Ok(only.clone());
        }
        let derive = || Ok(LoadedKeys::new(Arc::new(Keys::new(spec.config()?))));
        let mut recent = self.recent.lock();
        recent
            .try_get_or_insert(wire::hash(&spec.config), derive)
            .cloned()
    }

    /// Fails unless the device still computes, and computes right. It needs no keys.
    pub fn self_test(&self) -> Result<()> {
        const LOG_HEIGHT: usize = 12;
        let params = app_params_with_100_bits_security(LOG_HEIGHT);
        let trace = RowMajorMatrix::new((1..=1 << LOG_HEIGHT).map(F::from_u32).collect(), 4);
        let expected = Cpu.commit(&params, trace.clone())?.commitment;
        if self.prover.commit(&params, trace)?.commitment != expected {
            return Err(Failure::fatal(
                "the device and the CPU commit differently to one matrix",
            ));
        }
        Ok(())
    }
}

impl<P: NodeTracegen> LoadedKeys<P> {
    fn new(keys: Arc<Keys>) -> Arc<Self> {
        Arc::new(Self {
            verifier: PartVerifier::new(keys.clone()),
            circuits: Circuits::new(keys.clone()),
            keys,
            shapes: OnceCell::new(),
            app: OnceCell::new(),
            programs: Mutex::new(LruCache::new(PROGRAMS)),
        })
    }

    pub fn shapes(&self) -> Result<&ArenaShapes> {
        self.shapes
            .get_or_try_init(|| Ok(ArenaShapes::new(self.keys.layout()?)))
    }

    pub fn app(&self, prover: &P) -> Result<&Key<P>> {
        self.app.get_or_try_init(|| {
            let pk = self.keys.proving(Circuit::App)?;
            info_span!("load_key").in_scope(|| prover.load_key(&pk))
        })
    }

    /// The program of this `hash`, from `fetch` unless it is loaded.
    pub fn program(
        &self,
        prover: &P,
        hash: Hash,
        fetch: impl FnOnce() -> Result<Program>,
    ) -> Result<Arc<LoadedProgram<P>>> {
        let load = || {
            let program = fetch()?;
            let _span = info_span!("commit_program").entered();
            let committed = prover.commit(self.keys.config().params(), program.trace())?;
            Ok(Arc::new(LoadedProgram { program, committed }))
        };
        self.programs.lock().try_get_or_insert(hash, load).cloned()
    }
}
