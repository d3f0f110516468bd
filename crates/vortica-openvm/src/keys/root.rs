//! The key of root proofs, and the heights of their traces.
//!
//! halo2's circuit verifies only traces of fixed heights. OpenVM takes those that the root has over the aggregated proof of a
//! guest that exits at once. They are no part of the verifying key, so only a prover needs them.

use std::{convert::Infallible, path::Path, sync::Arc};

use openvm_continuations::{
    CommitBytes,
    circuit::{Circuit as _, root::RootCircuit},
};
use openvm_cpu_backend::CpuBackend;
use openvm_recursion_circuit::{
    batch_constraint::expr_eval::CachedTraceRecord, system::VerifierTraceGen,
};
use openvm_sdk::keygen::RootProvingKey;
use openvm_stark_backend::{StarkEngine, keygen::types::MultiStarkProvingKey};

use super::{
    Keys, kept,
    nodes::{in_bytes, verifier},
};
use crate::{
    Circuit, Error, ROOT_VERIFIER, RootSC, SC, Step, StockRootEngine, cache::cached, calls::guard,
    circuits::ParamSet,
};

impl Keys {
    /// The proving key of root proofs.
    pub fn root(&self) -> Result<&Arc<MultiStarkProvingKey<RootSC>>, Error> {
        self.root.get_or_try_init(|| {
            let child = self.verifying(Circuit::Recursive)?;
            let commit = self.vk_commit(Circuit::Recursive, Circuit::Recursive)?;
            let hook = self.own_hook_commit()?;
            let params = self.config.params_of(ParamSet::Root)?;
            let system = self.config.system();
            let dimensions = self.config.memory_dimensions();
            let of_child = (commit.vk_pre_hash, commit.cached_commit, hook);
            let inputs = (of_child, &params, dimensions, system.num_public_values);
            kept("root key", &inputs, || {
                let circuit = RootCircuit::new(
                    verifier::<1>(child, ROOT_VERIFIER),
                    in_bytes(commit),
                    hook.map(CommitBytes::from),
                    dimensions,
                    system.num_public_values,
                );
                let (pk, _) = StockRootEngine::new(params.clone()).keygen(&circuit.airs());
                Ok::<_, Infallible>(Arc::new(pk))
            })
        })
    }

    /// The recursive circuit's constraints, as the root's traces have them.
    pub fn constraints_for_root(&self) -> Result<&CachedTraceRecord, Error> {
        self.constraints_for_root.get_or_try_init(|| {
            let vk = self.verifying(Circuit::Recursive)?;
            guard(Step::MakeKeys, || {
                let verifier = verifier::<1>(vk.clone(), ROOT_VERIFIER);
                VerifierTraceGen::<CpuBackend<SC>, SC, ()>::cached_trace_record(&*verifier, &vk)
            })
        })
    }

    /// The height of each trace of a root proof: those of a `root.pk` that was given, or of the cache on disk, or else what
    /// `measure` finds. That goes into the cache only if it `is_local`, since it rests on the shape of a worker's proof.
    pub fn root_heights(
        &self,
        is_local: bool,
        measure: impl FnOnce() -> Result<Vec<usize>, Error>,
    ) -> Result<&[usize], Error> {
        let (kind, inputs) = ("root heights", self.config.to_parts());
        let find = || {
            if is_local {
                cached(kind, &inputs, measure)
            } else {
                cached(kind, &inputs, unmeasured).or_else(|_| measure())
            }
        };
        Ok(self.root_heights.get_or_try_init(find)?)
    }

    pub(super) fn root_pk(&self) -> Result<RootProvingKey, Error> {
        Ok(RootProvingKey {
            root_pk: self.root()?.clone(),
            trace_heights: self.root_heights(true, unmeasured)?.to_vec(),
        })
    }

    /// Takes the heights of the key that was `found` at `path`, if that is this config's.
    pub(super) fn adopt_root(&self, found: &RootProvingKey, path: &Path) -> Result<(), Error> {
        let own = self.root()?;
        let heights = &found.trace_heights;
        let is_allowed = |&height: &usize| {
            height.is_power_of_two() && height.ilog2() as usize <= own.params.log_stacked_height()
        };
        let problem = if found.root_pk.params != own.params {
            "it was made with other parameters for the root than go with those of aggregation"
        } else if found.root_pk.vk_pre_hash != own.vk_pre_hash {
            "it is for another number of public values, other dimensions of memory or other aggregation keys, or only \
             one of it and the config has deferrals"
        } else if heights.len() != own.per_air.len() || !heights.iter().all(is_allowed) {
            "the heights of its traces are damaged"
        } else {
            let _ = self.root_heights.set(heights.clone());
            return Ok(());
        };
        Err(Error::Mismatch {
            path: path.to_owned(),
            problem: problem.into(),
        })
    }
}

fn unmeasured() -> Result<Vec<usize>, Error> {
    Err(Error::OpenVm {
        step: Step::MakeKeys,
        cause: "the heights of a root proof have not been measured".into(),
    })
}
