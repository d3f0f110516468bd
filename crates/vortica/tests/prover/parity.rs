//! Comparing our proof with an oracle's, under each setting that selects other code.

use openvm_stark_backend::{
    SystemParams,
    codec::{EncodableConfig, Encode},
    proof::Proof,
};
use vortica::{BabyBearPoseidon2Engine, GeneratedKernels, Options, Tuning};
use vortica_testkit::{AirSpec, Case, CaseSpec, Config, Shape, first_difference};

use crate::device;

#[derive(Clone, Copy, Debug)]
pub enum Setting {
    /// The default thresholds, with interpreted constraints.
    Default,
    /// The paths of large proofs, with the codeword and GKR's leaves recomputed.
    SmallThresholds,
    /// The paths of large proofs, with generated kernels. Compiles C++ for each AIR.
    Generated,
}

impl Setting {
    pub const INTERPRETED: [Self; 2] = [Self::Default, Self::SmallThresholds];
    pub const ALL: [Self; 3] = [Self::Default, Self::SmallThresholds, Self::Generated];

    pub fn engine(self, params: &SystemParams) -> BabyBearPoseidon2Engine {
        BabyBearPoseidon2Engine::with_options(params.clone(), self.options())
            .expect("the device opens")
    }

    pub fn options(self) -> Options {
        let mut options = device::options();
        match self {
            Self::Default => {}
            Self::SmallThresholds => {
                options.tuning = Tuning::small();
                options.keep_codeword = false;
                options.keep_leaves = false;
            }
            Self::Generated => {
                options.tuning = Tuning::small();
                options.generated_kernels = GeneratedKernels::Blocking;
            }
        }
        options
    }
}

/// A case of random AIRs.
pub fn case(shape: Shape, airs: impl IntoIterator<Item = AirSpec>) -> Case {
    let mut spec = CaseSpec::new(shape.params(), airs);
    // Any function of the outline will do: it only keeps the tests from sharing their AIRs.
    spec.seed = format!("{spec:?}").bytes().map(u64::from).sum();
    Case::new(&spec)
}

/// The reference's proof, once the stock verifier has accepted it.
pub fn reference(case: &Case) -> Proof<Config> {
    let proof = case
        .reference_proof()
        .expect("the reference proves the case");
    case.verify(&proof).expect("the reference's proof verifies");
    proof
}

#[track_caller]
pub fn assert_same<SC: EncodableConfig>(expected: &Proof<SC>, actual: &Proof<SC>, context: &str) {
    if let Some(difference) = first_difference(expected, actual) {
        panic!("{context}: {difference}");
    }
    assert!(
        expected.encode_to_vec().unwrap() == actual.encode_to_vec().unwrap(),
        "{context}"
    );
}

#[track_caller]
pub fn assert_proves(case: &Case, expected: &Proof<Config>, settings: &[Setting]) {
    for setting in settings {
        let context = format!("{setting:?}, {}", outline(case));
        match case.prove(&setting.engine(case.params())) {
            Ok(proof) => assert_same(expected, &proof, &context),
            Err(error) => panic!("{context}: {error}"),
        }
    }
}

/// Our proof is the reference's, which verifies.
#[track_caller]
pub fn assert_parity(case: &Case) {
    assert_proves(case, &reference(case), &Setting::INTERPRETED);
}

#[track_caller]
pub fn assert_parity_with_generated(case: &Case) {
    assert_proves(case, &reference(case), &Setting::ALL);
}

/// Enough of the case to tell which turn of a test's loop failed.
fn outline(case: &Case) -> String {
    let params = case.params();
    let heights: Vec<_> = case
        .ctx
        .per_trace
        .iter()
        .take(16)
        .map(|(_, trace)| trace.height().ilog2())
        .collect();
    format!(
        "l_skip {}, n_stack {}, k {}, log_blowup {}, degree {}, log heights {heights:?}",
        params.l_skip,
        params.n_stack,
        params.k_whir(),
        params.log_blowup,
        params.max_constraint_degree,
    )
}
