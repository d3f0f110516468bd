//! NVRTC needs no GPU, so every kernel is compiled for every supported architecture here.

use itertools::Itertools;
use rayon::prelude::*;
use vortica_device::{Source, compile_for_architecture};
use vortica_testkit::{Case, CaseSpec};

use super::COMMON_UNITS;
use crate::{Bn254Poseidon2, Poseidon2, Tuning, diagnose, hash::Kernels, key::AirKey};

/// Every unit, and a generated module of each mode.
fn sources() -> Vec<Source> {
    let units = COMMON_UNITS.into_iter().chain([
        Poseidon2::unit(),
        Bn254Poseidon2::unit(),
        &diagnose::UNIT,
    ]);
    let mut sources = units.map(|unit| unit.source().unwrap()).collect_vec();
    let case = Case::new(&CaseSpec::mixed());
    let tuning = Tuning::default();
    for air in &case.pk.per_air {
        let key = AirKey::compile(&air.vk, case.pk.max_constraint_degree, &tuning).unwrap();
        let modules = key
            .programs()
            .map(|listing| listing.sources(&tuning).unwrap());
        sources.extend(modules.into_iter().flatten().map(|(source, _)| source));
    }
    let sources = sources
        .into_iter()
        .unique_by(|source| source.name.clone())
        .collect_vec();
    assert_eq!(sources.len(), COMMON_UNITS.len() + 3 + 4);
    sources
}

#[test]
fn every_kernel_compiles_for_every_architecture() {
    let jobs = sources().into_iter().cartesian_product([75, 89, 90, 120]);
    jobs.collect_vec().into_par_iter().for_each(|(source, sm)| {
        match compile_for_architecture(&source, sm) {
            Ok(cubin) => assert!(cubin.starts_with(b"\x7fELF")),
            Err(error) => panic!("{} for sm_{sm}: {error}", source.name),
        }
    });
}
