//! The handle through which the stages reach a device.

use std::{iter::zip, marker::PhantomData, sync::Arc};

use itertools::Itertools;
use openvm_stark_backend::{
    SystemParams,
    prover::{CommittedTraceData, DeviceMultiStarkProvingKey, ProvingContext, TraceCommitter},
};
use parking_lot::Mutex;
use vortica_device::{Arena, Device};

use super::{COMMON_UNITS, workspace::Workspace};
use crate::{
    Backend, Diagnosis, Error, Hash, Matrix, Options, Result,
    check::{self, Statement},
    diagnose::{self, Subject},
    field::F,
    runtime::{Runtime, Session},
};

/// Runs the stages on a device. Each can be called alone, through upstream's traits.
#[derive(Clone)]
pub struct Prover<H> {
    pub(super) params: SystemParams,
    options: Result<Options>,
    /// Set within [`StarkEngine::prove`](openvm_stark_backend::StarkEngine::prove).
    pub(super) workspace: Option<Arc<Mutex<Workspace>>>,
    hash: PhantomData<H>,
}

impl<H: Hash> Prover<H> {
    pub(super) fn new(params: SystemParams, options: Result<Options>) -> Self {
        Self {
            params,
            options,
            workspace: None,
            hash: PhantomData,
        }
    }

    pub(super) fn options(&self) -> Result<&Options> {
        self.options.as_ref().map_err(Clone::clone)
    }

    /// The device, which is opened on first use.
    pub fn device(&self) -> Result<&'static Device, Error> {
        Ok(&self.runtime()?.device)
    }

    pub(super) fn runtime(&self) -> Result<&'static Runtime> {
        Runtime::open(self.options()?.device.target())
    }

    /// A fresh stream. Every kernel that a proof needs starts to compile, side by side.
    pub(super) fn session(&self) -> Result<Session> {
        let runtime = self.runtime()?;
        for unit in COMMON_UNITS.into_iter().chain([H::unit()]) {
            runtime.module(unit)?;
        }
        Session::new(runtime, &self.params, self.options()?)
    }

    /// Uploads a row-major matrix of `width` columns, and transposes it on the device.
    pub fn upload_row_major(&self, values: &[F], width: usize) -> Result<Matrix, Error> {
        let matrix = Matrix::from_rows(self.runtime()?, values, width);
        matrix.cells()?;
        Ok(matrix)
    }

    /// Commits to a cached trace, for use in any number of proofs.
    pub fn commit_trace(&self, trace: Matrix) -> Result<CommittedTraceData<Backend<H>>, Error> {
        let (commitment, data) = self.commit(&[&trace])?;
        Ok(CommittedTraceData {
            commitment,
            trace,
            data: Arc::new(data),
        })
    }

    /// Gets ready for traces of up to these `heights`, one for each AIR, so that the first proof is
    /// as fast as later ones. It waits for generated kernels only if the cache on disk has them.
    pub fn expect_heights(
        &self,
        pk: &DeviceMultiStarkProvingKey<Backend<H>>,
        heights: &[usize],
    ) -> Result<(), Error> {
        let session = self.session()?;
        let mut generated = Vec::new();
        for (air, &height) in pk
            .per_air
            .iter()
            .zip(heights)
            .filter(|(_, rows)| **rows > 0)
        {
            let key = air.other_data.0.as_ref().map_err(Clone::clone)?;
            let rows = height.min(1 << self.params.log_stacked_height());
            let log_rows = (rows.next_power_of_two().ilog2() as usize).max(self.params.l_skip);
            for program in key.request_kernels(&session, log_rows) {
                generated.extend(program.modules(&session)?);
            }
        }
        for unit in COMMON_UNITS.into_iter().chain([H::unit()]) {
            session.runtime.module(unit)?.wait()?;
        }
        for module in generated.iter().filter(|module| module.is_cached()) {
            // A proof interprets the program of a module that has failed.
            _ = module.wait();
        }
        Ok(())
    }

    /// Compiles every kernel that proofs under `pk` can use into the cache on disk, and waits.
    /// `progress` is told how many modules are done, and of how many.
    pub fn prepare(
        &self,
        pk: &DeviceMultiStarkProvingKey<Backend<H>>,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<(), Error> {
        let session = self.session()?;
        let units = COMMON_UNITS.into_iter().chain([H::unit()]);
        let mut modules: Vec<_> = units
            .map(|unit| session.runtime.module(unit))
            .try_collect()?;
        for air in &pk.per_air {
            for program in air.other_data.0.as_ref().map_err(Clone::clone)?.programs() {
                if program.request(&session, self.params.log_stacked_height()) {
                    modules.extend(program.modules(&session)?);
                }
            }
        }
        for (index, module) in modules.iter().enumerate() {
            progress(index, modules.len());
            module.wait()?;
        }
        progress(modules.len(), modules.len());
        Ok(())
    }

    /// Finds the constraints that `ctx` breaks, and the messages that its buses do not balance.
    pub fn diagnose(
        &self,
        pk: &DeviceMultiStarkProvingKey<Backend<H>>,
        ctx: &ProvingContext<Backend<H>>,
    ) -> Result<Diagnosis, Error> {
        let traces = check::traces(&self.params, pk, ctx)?;
        self.check_device(&traces)?;
        let subjects = zip(&ctx.per_trace, traces).map(|((id, _), trace)| {
            let air = &pk.per_air[*id];
            Subject {
                id: *id,
                name: &air.air_name,
                dag: &air.vk.symbolic_constraints,
                first_main: air.preprocessed_data.iter().len(),
                trace,
            }
        });
        let subjects = subjects.sorted_by_key(|subject| subject.id).collect_vec();
        diagnose::run(&self.session()?, &subjects)
    }

    /// Fails if any part of `traces` was uploaded by a prover on another device.
    fn check_device(&self, traces: &[check::Trace]) -> Result<(), Error> {
        let device = &self.runtime()?.device;
        let mut parts = traces.iter().flat_map(|it| &it.parts);
        parts.try_for_each(|part| Ok(part.cells()?.check_device(device)?))
    }

    /// Checks a proof's inputs, and returns a prover that holds all the memory it needs.
    pub(super) fn planned(
        &self,
        pk: &DeviceMultiStarkProvingKey<Backend<H>>,
        ctx: &ProvingContext<Backend<H>>,
    ) -> Result<Self> {
        let statement = Statement::new(&self.params, pk, ctx)?;
        self.check_device(&statement.traces)?;
        let workspace = Workspace::new::<H>(self.session()?, &statement)?;
        Ok(Self {
            workspace: Some(Arc::new(Mutex::new(workspace))),
            ..self.clone()
        })
    }

    /// Runs `stage` in the planned memory or, if called alone, in a block of the size that `bytes`
    /// finds on a counting arena. Only in the first case does the stage get a workspace.
    pub(super) fn with_memory<T>(
        &self,
        bytes: impl FnOnce(&Arena, &Options) -> Result<usize>,
        stage: impl FnOnce(&Session, &Arena, Option<&Workspace>) -> Result<T>,
    ) -> Result<T> {
        if let Some(workspace) = &self.workspace {
            let mut workspace = workspace.lock();
            let arena = workspace.stage_arena();
            return stage(&workspace.session, &arena, Some(&workspace));
        }
        let session = self.session()?;
        let bytes = bytes(&Arena::counting(), &session.options)?;
        let limit = session.options.max_device_memory.unwrap_or(u64::MAX);
        let arena = session.stream.arena_within(bytes, limit)?;
        stage(&session, &arena, None)
    }
}
