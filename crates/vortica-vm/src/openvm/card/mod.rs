//! Traces that our own kernels make on the card, from a segment's records.
//!
//! OpenVM's aggregation circuits make theirs on the host, so keys and commitments have the host's form too.
//! [`HostTraces`] keeps those, and their copies on the card.

mod arenas;
mod chips;

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{
    StarkEngine, SystemParams,
    keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey},
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{CommittedTraceData, ProvingContext},
};
use parking_lot::Mutex;
use vortica::{
    Diagnosis, Matrix, Options,
    device::{Device, Target},
};

use self::{
    arenas::{CardArenas, IdleBuffers},
    chips::CardChips,
};
use super::host::{Host, HostTraces, Native};
use crate::{
    DeviceUsed, Error, F, HostTraceEngine, SC,
    traces::{Aggregator, ArenaShape, Key, Needs, Traces, Verifier},
};

pub(crate) struct CardTraces {
    host: HostTraces,
    card: Device,
    options: Options,
    idle_buffers: IdleBuffers,
    /// The thread that pins host memory while the keys are loaded.
    pinning: Mutex<Option<JoinHandle<()>>>,
}

impl CardTraces {
    /// Gives `host` back if it has the stock CPU prover, and so no device for our kernels.
    pub fn around(host: HostTraces) -> Result<Self, Box<HostTraces>> {
        let Some((card, options)) = host.card() else {
            return Err(host.into());
        };
        Ok(Self {
            card: card.clone(),
            options: options.clone(),
            host,
            idle_buffers: IdleBuffers::default(),
            pinning: Mutex::default(),
        })
    }

    /// Whether our kernels serve every AIR that can have rows under `config`. They compute only modulo odd numbers.
    pub fn serve(config: &SdkVmConfig) -> bool {
        let fp2 = config
            .fp2
            .iter()
            .flat_map(|it| &it.supported_moduli)
            .map(|it| &it.1);
        let curves = config.ecc.iter().flat_map(|it| &it.supported_curves);
        fp2.chain(curves.map(|it| &it.modulus))
            .all(|modulus| modulus.bit(0))
    }

    fn wait_for_pinning(&self) {
        let _ = self.pinning.lock().take().map(JoinHandle::join);
    }

    /// Has the driver's pool take so many `bytes`, which it then keeps. Growing it during a run would hold up every
    /// thread.
    fn grow_pool(&self, bytes: u64) -> vortica::device::Result<()> {
        // SAFETY: no work is queued on the memory.
        unsafe { self.card.stream()?.transient::<u8>(bytes as usize) }.map(drop)
    }
}

/// A process must not end while that thread is in the driver.
impl Drop for CardTraces {
    fn drop(&mut self) {
        self.wait_for_pinning();
    }
}

impl Traces for CardTraces {
    const ON_CARD: bool = true;

    type Backend = Host;
    type Proved = Native;
    type Engine = HostTraceEngine;
    type Builder = <HostTraces as Traces>::Builder;
    type Arenas = CardArenas;
    type Chips = CardChips;
    type Leaf = <HostTraces as Traces>::Leaf;
    type Internal = <HostTraces as Traces>::Internal;
    type NodeTraceGen = <HostTraces as Traces>::NodeTraceGen;

    fn device(&self) -> &DeviceUsed {
        self.host.device()
    }

    fn free_bytes(&self) -> Result<Option<u64>, Error> {
        self.host.free_bytes()
    }

    fn reserve(&self, needs: Needs) {
        // The emulated device's memory is the host's, and costs nothing to take later.
        if self.card.target() == Target::Emulated {
            return;
        }
        let (card, buffers) = (self.card.clone(), self.idle_buffers.clone());
        let (segments, instructions) = needs.records;
        let pin = move || {
            // A stream leaves its pinned memory to the next. Executors and tracers each use one at a time.
            let streams = || drop(Vec::from_iter((0..2 * segments).map(|_| card.stream())));
            thread::scope(|scope| {
                let _ = thread::Builder::new().spawn_scoped(scope, streams);
                buffers.reserve(&card, segments, instructions);
            });
        };
        self.wait_for_pinning();
        // Without this thread, the buffers are pinned when they are first needed.
        *self.pinning.lock() = thread::Builder::new().spawn(pin).ok();

        let _span = tracing::info_span!("reserve_device_memory").entered();
        self.release();
        let Some((proofs, bytes)) = needs.proofs else {
            return;
        };
        let reserved = (self.grow_pool(needs.card.saturating_sub(proofs as u64 * bytes)))
            .and_then(|()| self.card.reserve_arenas(proofs, bytes as usize, true));
        // If the card has less, the allocation that really fails will say so.
        if reserved.is_err() {
            self.release();
        }
    }

    fn release(&self) {
        self.card.trim();
    }

    fn engine(&self, params: &SystemParams) -> Result<HostTraceEngine, Error> {
        self.host.engine(params)
    }

    fn arenas(&self, shapes: &[ArenaShape]) -> Result<CardArenas, Error> {
        CardArenas::new(&self.card, &self.idle_buffers, shapes)
    }

    fn chips(
        &self,
        engine: &HostTraceEngine,
        config: &SdkVmConfig,
        _: &Key<Self>,
    ) -> Result<CardChips, Error> {
        let chips = CardChips::new(self, engine, config);
        // A run begins once its tracers have their chips.
        self.wait_for_pinning();
        chips
    }

    fn load_key(
        &self,
        engine: &HostTraceEngine,
        pk: &MultiStarkProvingKey<SC>,
    ) -> Result<Key<Self>, Error> {
        self.host.load_key(engine, pk)
    }

    fn expect_heights(
        &self,
        engine: &HostTraceEngine,
        key: &Key<Self>,
        heights: &[usize],
    ) -> Result<(), Error> {
        self.host.expect_heights(engine, key, heights)
    }

    fn compile_kernels(
        &self,
        engine: &HostTraceEngine,
        key: &Key<Self>,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        self.host.compile_kernels(engine, key, progress)
    }

    fn aggregator<S: Verifier<HostTraceEngine>>(
        &self,
        engine: &HostTraceEngine,
        child: Arc<MultiStarkVerifyingKey<SC>>,
        pk: Arc<MultiStarkProvingKey<SC>>,
        recursive: bool,
    ) -> Aggregator<Self, S> {
        self.host.aggregator(engine, child, pk, recursive)
    }

    fn commit(
        &self,
        engine: &HostTraceEngine,
        trace: RowMajorMatrix<F>,
    ) -> Result<CommittedTraceData<Host>, Error> {
        self.host.commit(engine, trace)
    }

    #[tracing::instrument(name = "upload_traces", skip_all)]
    fn upload(
        &self,
        engine: &HostTraceEngine,
        traces: ProvingContext<Host>,
    ) -> Result<ProvingContext<Native>, Error> {
        let stream = self.card.stream().map_err(Error::proving)?;
        let upload = |(_, trace): (usize, &RowMajorMatrix<F>)| {
            // SAFETY: `write_rows` waits for its work, and `prove` keeps a view until the prover has finished.
            let cells = unsafe { stream.transient(trace.values.len()) }.map_err(Error::proving)?;
            let matrix = Matrix::from_buffer(cells, trace.width);
            matrix.write_rows(self.options.device, &trace.values)?;
            Ok(matrix)
        };
        let mains = traces
            .common_main_traces()
            .map(upload)
            .collect::<Result<_, Error>>()?;
        Ok(engine.device().context_around(&traces, mains)?)
    }

    fn diagnose(
        &self,
        engine: &HostTraceEngine,
        key: &Key<Self>,
        traces: &ProvingContext<Native>,
    ) -> Result<Diagnosis, Error> {
        let prover = engine.device().native().device();
        Ok(engine
            .device()
            .with_key(key, |key| prover.diagnose(key, traces))?)
    }

    fn prove(
        &self,
        engine: &HostTraceEngine,
        key: &Key<Self>,
        traces: ProvingContext<Native>,
    ) -> Result<Proof<SC>, Error> {
        // Their memory is freed without a wait for the card, so it must outlast the prover's stream.
        let _views = Vec::from_iter(traces.common_main_traces().map(|(_, it)| it.clone()));
        let device = engine.device();
        Ok(device.with_key(key, |key| device.native().prove(key, traces))?)
    }
}
