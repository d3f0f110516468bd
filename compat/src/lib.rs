//! Vortica under the name and the interface of `openvm-cuda-backend` 2.
//!
//! Traces stay in the buffers of `openvm-cuda-common` where OpenVM's chips made them. Each stage
//! waits for the stream of its [`GpuDevice`], and then runs on a stream of Vortica's, in memory from
//! that crate's pool. It has finished when it returns.

mod allowance;
mod backend;
pub mod base;
pub mod data_transporter;
mod device;
mod engine;
mod error;
pub mod hash_scheme;
#[cfg(not(backend_2_0_0))]
mod metering;
pub mod monomial;
mod pool;
mod stages;
mod trial;

pub use backend::{AirDataGpu, GenericGpuBackend, GpuBackend, PcsDataGpu};
pub use device::{GpuDevice, GpuDeviceConfig, GpuProverConfig};
pub use engine::{BabyBearBn254Poseidon2GpuEngine, BabyBearPoseidon2GpuEngine, GpuEngine};
pub use error::ProverError;
pub use hash_scheme::*;

/// The field and the configuration of app and aggregation proofs.
pub mod prelude {
    pub use openvm_stark_sdk::config::baby_bear_poseidon2::{
        BabyBearPoseidon2Config, CHUNK, D_EF, DIGEST_SIZE, Digest, EF, F,
    };

    /// The width of the Poseidon2 permutation.
    pub const WIDTH: usize = 16;
    /// The rate of its sponge.
    pub const RATE: usize = 8;
    /// The configuration.
    pub type SC = BabyBearPoseidon2Config;
}
