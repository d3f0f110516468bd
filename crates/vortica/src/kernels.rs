//! The prover's kernels and their helpers, for `vortica-traces` to build on. It changes as they do.

use openvm_stark_backend::keygen::types::MultiStarkProvingKey;
use vortica_device::{Buffer, Device, Source, Stream, Target};

use crate::{
    Error, Hash, Tuning,
    engine::COMMON_UNITS,
    field::{self, F, Fp},
    hash,
    key::AirKey,
    matrix,
    runtime::{Runtime, Unit, kernel_file},
};
pub use crate::{
    plan::StageModel,
    shared_memory::{BlockSizes, SharedMemory},
    transcript::Permutation,
};

/// Opens the device of `target`, and starts to compile the kernels that every proof needs, side by side.
pub fn start_compiling<H: Hash>(target: Target) -> Result<&'static Device, Error> {
    let runtime = Runtime::open(target)?;
    for unit in COMMON_UNITS.into_iter().chain([H::unit()]) {
        runtime.module(unit)?;
    }
    Ok(&runtime.device)
}

/// The source of every module that [`Prover::prepare`](crate::Prover::prepare) compiles for `pk` under the default
/// tuning. It needs no device.
pub fn sources<H: Hash>(pk: &MultiStarkProvingKey<H::Config>) -> Result<Vec<Source>, Error> {
    let units = COMMON_UNITS.into_iter().chain([H::unit()]);
    let mut sources: Vec<_> = units.map(Unit::source).collect::<Result<_, _>>()?;
    let params = &pk.params;
    let tuning = Tuning::default();
    for (id, air) in pk.per_air.iter().enumerate() {
        let key = AirKey::compile(&air.vk, params.max_constraint_degree, &tuning)
            .map_err(|cause| Error::uncompilable(id, &air.air_name, cause))?;
        for listing in key.programs() {
            if listing.is_worth_kernels(&tuning, params.log_stacked_height()) {
                sources.extend(
                    listing
                        .sources(&tuning)?
                        .into_iter()
                        .map(|(source, _)| source),
                );
            }
        }
    }
    Ok(sources)
}

/// Queues the upload of row-major `values` to the first rows of columns that start `height` apart in `cells`. `staged` has room
/// for a row or more.
pub fn upload_rows(
    stream: &Stream,
    staged: &Buffer<u32>,
    (cells, height): (&Buffer<u32>, usize),
    values: &[F],
    width: usize,
) -> Result<(), Error> {
    matrix::queue_transpose(
        stream,
        &staged.clone().cast(),
        (&cells.clone().cast(), height),
        values,
        width,
    )
}

/// The field, and the helpers for grids.
pub fn prelude() -> Result<String, Error> {
    let unit = Unit {
        name: "prelude",
        definitions: String::new,
        files: &[],
    };
    Ok(unit.source()?.text)
}

/// The field, the helpers for grids, and Poseidon2.
pub fn poseidon2_prelude() -> Result<String, Error> {
    let unit = Unit {
        name: "poseidon2_prelude",
        definitions: hash::round_constants,
        files: &[kernel_file!("hash/poseidon2.cuh")],
    };
    Ok(unit.source()?.text)
}

/// A field element as kernels hold it.
#[inline]
pub fn to_montgomery(value: F) -> u32 {
    Fp::from(value).0
}

/// The inverse of [`to_montgomery`].
pub fn from_montgomery(word: u32) -> F {
    Fp(word).into()
}

/// [`to_montgomery`] of each, without a copy.
pub fn as_words(values: &[F]) -> &[u32] {
    bytemuck::cast_slice(field::as_words(values))
}
