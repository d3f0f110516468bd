//! Moves keys and traces to the device.
//!
//! None of these methods can fail, so each failure is kept in the value that it spoils.

use std::{iter::zip, marker::PhantomData, sync::Arc};

use itertools::Itertools;
use openvm_stark_backend::{
    keygen::types::MultiStarkProvingKey,
    prover::{
        ColMajorMatrix, CommittedTraceData, CpuColMajorBackend, DeviceDataTransporter,
        DeviceMultiStarkProvingKey, DeviceStarkProvingKey, MatrixDimensions, TraceCommitter,
        stacked_pcs::StackedPcsData,
    },
};
use rayon::prelude::*;

use crate::{
    Backend, Commitment, Error, Hash, Matrix, PreparedAir, Prover, Result, check::check_params,
    field::F, hash::Digest, key::AirKey,
};

impl<H: Hash> Prover<H> {
    /// As `transport_pk_to_device`, but a failure of the device is an error now, and not when the key is used.
    pub fn upload_key(
        &self,
        pk: &MultiStarkProvingKey<H::Config>,
    ) -> Result<DeviceMultiStarkProvingKey<Backend<H>>, Error> {
        let key = self.transport_pk_to_device(pk);
        for air in &key.per_air {
            let commitment = air
                .preprocessed_data
                .as_ref()
                .and_then(|it| it.data.0.as_ref().err());
            let mut failures = air
                .other_data
                .0
                .as_ref()
                .err()
                .into_iter()
                .chain(commitment);
            if let Some(failure) = failures.find(|it| matches!(it, Error::Device(_))) {
                return Err(failure.clone());
            }
        }
        Ok(key)
    }

    /// Commits to `matrices` again, here, where the tree and the codeword have the device's layout.
    fn recommit(&self, matrices: &[Matrix], root: Digest<H>) -> Commitment<H> {
        let committed = self.commit(&matrices.iter().collect_vec()).and_then(|(found, data)| if found == root { data.0 } else { Err(Error::Traces(
                "a preprocessed or cached trace does not match its commitment; make it again with this engine's parameters".into(),
            )) });
        Commitment(committed, PhantomData)
    }

    fn transport_committed(
        &self,
        trace: &ColMajorMatrix<F>,
        commitment: Digest<H>,
    ) -> CommittedTraceData<Backend<H>> {
        let trace = self.transport_matrix_to_device(trace);
        CommittedTraceData {
            data: Arc::new(self.recommit(std::slice::from_ref(&trace), commitment)),
            commitment,
            trace,
        }
    }

    fn prepare_airs(&self, pk: &MultiStarkProvingKey<H::Config>) -> Result<Vec<PreparedAir>> {
        check_params(&self.params)?;
        let session = self.session()?;
        let degree = self.params.max_constraint_degree;
        let tuning = &session.options.tuning;
        let compiled: Vec<_> = pk
            .per_air
            .par_iter()
            .map(|air| AirKey::compile(&air.vk, degree, tuning))
            .collect();
        let mut prepared = Vec::new();
        for (id, (air, compiled)) in zip(&pk.per_air, compiled).enumerate() {
            prepared.push(PreparedAir(match compiled {
                Ok(compiled) => Ok(Arc::new(compiled.upload(&session)?)),
                Err(cause) => Err(Error::uncompilable(id, &air.air_name, cause)),
            }));
        }
        session.stream.synchronize()?;
        Ok(prepared)
    }
}

impl<H: Hash> DeviceDataTransporter<H::Config, Backend<H>> for Prover<H> {
    fn transport_pk_to_device(
        &self,
        pk: &MultiStarkProvingKey<H::Config>,
    ) -> DeviceMultiStarkProvingKey<Backend<H>> {
        let prepared = self
            .prepare_airs(pk)
            .unwrap_or_else(|error| vec![PreparedAir(Err(error)); pk.per_air.len()]);
        let per_air = zip(&pk.per_air, prepared).map(|(air, other_data)| {
            let preprocessed = air
                .preprocessed_data
                .as_ref()
                .zip(air.vk.preprocessed_data.as_ref());
            DeviceStarkProvingKey {
                air_name: air.air_name.clone(),
                vk: air.vk.clone(),
                preprocessed_data: preprocessed.map(|(data, vk)| {
                    self.transport_committed(&data.mat_view(0).to_matrix(), vk.commit)
                }),
                other_data,
            }
        });
        DeviceMultiStarkProvingKey::new(
            per_air.collect(),
            pk.trace_height_constraints.clone(),
            pk.max_constraint_degree,
            pk.params.clone(),
            pk.vk_pre_hash,
        )
    }

    fn transport_matrix_to_device(&self, matrix: &ColMajorMatrix<F>) -> Matrix {
        Matrix::from_columns(self.session(), &matrix.values, matrix.width())
    }

    fn transport_pcs_data_to_device(&self, data: &StackedPcsData<F, Digest<H>>) -> Commitment<H> {
        let matrix = |index| self.transport_matrix_to_device(&data.mat_view(index).to_matrix());
        let matrices = (0..data.layout.mat_starts.len()).map(matrix).collect_vec();
        self.recommit(&matrices, data.commit().unwrap_or_default())
    }

    fn transport_committed_trace_data_to_device(
        &self,
        committed: &CommittedTraceData<CpuColMajorBackend<H::Config>>,
    ) -> CommittedTraceData<Backend<H>> {
        self.transport_committed(&committed.trace, committed.commitment)
    }

    /// # Panics
    /// If the matrix cannot be read, since upstream gives this debugging aid no way to fail.
    fn transport_matrix_from_device_to_host(&self, matrix: &Matrix) -> ColMajorMatrix<F> {
        match self.session().and_then(|session| matrix.download(&session)) {
            Ok(values) => ColMajorMatrix::new(values, matrix.width()),
            Err(error) => panic!("cannot download a matrix: {error}"),
        }
    }
}
