//! A device, and the keys and programs that stay loaded on it.

use std::{num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use once_cell::sync::OnceCell;
use openvm_stark_backend::{
    StarkEngine,
    p3_field::PrimeCharacteristicRing,
    p3_matrix::dense::RowMajorMatrix,
    prover::{CommittedTraceData, TraceCommitter},
};
use openvm_stark_sdk::config::app_params_with_100_bits_security;
use parking_lot::Mutex;
use tracing::info_span;
use vortica::{BabyBearPoseidon2Engine, Options};

use super::{
    aggregation::Aggregation,
    layout::Layout,
    sizer::SegmentSizer,
    traces::{Key, Traces},
};
use crate::{
    Error, F, Keys, Program, StockEngine,
    error::{attempt, guard},
    wire::Hash,
};

/// Programs whose commitments stay on the device, for each config.
pub(super) const PROGRAMS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// The keys of one config on a device. Each is loaded when it is first needed.
pub(crate) struct LoadedKeys<T: Traces> {
    pub traces: Arc<T>,
    pub keys: Arc<Keys>,
    app: OnceCell<Key<T>>,
    sizer: OnceCell<SegmentSizer>,
    aggregation: OnceCell<Aggregation<T>>,
    programs: Mutex<LruCache<Hash, Arc<LoadedProgram<T>>>>,
}

pub(crate) struct LoadedProgram<T: Traces> {
    pub hash: Hash,
    pub program: Program,
    pub committed: CommittedTraceData<T::Backend>,
}

impl<T: Traces> LoadedKeys<T> {
    pub fn new(traces: Arc<T>, keys: Arc<Keys>) -> Self {
        Self {
            traces,
            keys,
            app: OnceCell::new(),
            sizer: OnceCell::new(),
            aggregation: OnceCell::new(),
            programs: Mutex::new(LruCache::new(PROGRAMS)),
        }
    }

    pub fn app(&self) -> Result<&Key<T>, Error> {
        self.app.get_or_try_init(|| {
            let pk = self.keys.app()?;
            let _span = info_span!("load_key").entered();
            self.traces.load_key(pk)
        })
    }

    pub fn aggregation(&self) -> Result<&Aggregation<T>, Error> {
        (self.aggregation).get_or_try_init(|| Aggregation::load(&self.traces, &self.keys))
    }

    pub fn sizer(&self) -> Result<&SegmentSizer, Error> {
        self.sizer.get_or_try_init(|| {
            let (config, pk) = (self.keys.config(), self.keys.app()?);
            // Every device cuts by our prover's model of memory, so that a limit gives the same segments on each.
            let engine = BabyBearPoseidon2Engine::deferred(pk.params.clone(), Options::default());
            let layout = Layout::new(config.vm(), pk)?;
            Ok(SegmentSizer::new(
                config,
                pk.clone(),
                layout,
                engine.proving_memory_config(),
            ))
        })
    }

    /// The program of this `hash`, from `fetch` unless it is loaded.
    pub fn program(
        &self,
        hash: Hash,
        fetch: impl FnOnce() -> Result<Program, Error>,
    ) -> Result<Arc<LoadedProgram<T>>, Error> {
        let load = || {
            let (program, _span) = (fetch()?, info_span!("commit_program").entered());
            Ok(Arc::new(LoadedProgram {
                hash,
                committed: self
                    .traces
                    .commit(self.keys.config().params(), program.trace())?,
                program,
            }))
        };
        self.programs.lock().try_get_or_insert(hash, load).cloned()
    }

    /// Compiles every kernel for app proofs into the cache on disk, and those for `aggregation`.
    pub fn compile_kernels(
        &self,
        aggregation: bool,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        (self.traces).compile_kernels(&self.keys.by_level(aggregation)?, progress)
    }
}

/// Fails unless the device still computes, and computes right. It needs no keys.
pub(crate) fn self_test(traces: &impl Traces) -> Result<(), Error> {
    const ACTION: &str = "test the device";
    const LOG_HEIGHT: usize = 12;
    let params = app_params_with_100_bits_security(LOG_HEIGHT);
    let trace = RowMajorMatrix::new((1..=1 << LOG_HEIGHT).map(F::from_u32).collect(), 4);
    let stock = StockEngine::new(params.clone());
    let (expected, _) = attempt(ACTION, || stock.device().commit(&[&trace]))?;
    let commit = || traces.commit(&params, trace);
    if guard(ACTION, commit)??.commitment != expected {
        return Err(Error::Proving(
            "the device and the CPU commit differently to one matrix".into(),
        ));
    }
    Ok(())
}
