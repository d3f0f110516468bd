//! Seeded AIRs with valid witnesses, and the reference prover made reproducible.
//!
//! A [`Case`] is everything one proof needs. It comes from a seed, from a [`CaseSpec`], or from
//! [`Air`]s written by hand. Another prover is right when it makes the bytes of
//! [`Case::reference_proof`]; where it does not, [`first_difference`] says in which round it left.
//!
//! ```
//! use vortica_testkit::{Case, first_difference};
//!
//! let case = Case::from_seed(7);
//! let proof = case.reference_proof().unwrap();
//! case.verify(&proof).unwrap();
//! assert_eq!(first_difference(&proof, &case.reference_proof().unwrap()), None);
//! ```

mod air;
mod case;
mod diff;
mod generate;
mod presets;
mod reference;
mod spec;
mod stock;

pub use air::{Air, Expr, Fill, Presence};
pub use case::{Case, NotProved};
pub use diff::first_difference;
pub use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config as Config, EF, F};
pub use reference::{
    Bn254ReferenceEngine, CpuEngine, HostBackend, ReferenceEngine, SmallestWitness, commit_cached,
};
pub use spec::{AirSpec, CaseSpec, Shape};
pub use stock::Stock;
