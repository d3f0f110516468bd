//! The least security of the keys that prove and verify.

use openvm_sdk::config::AppConfig;
use openvm_stark_backend::SystemParams;
use openvm_stark_sdk::config::app_params_with_100_bits_security as standard;
use vortica_openvm::{AppProof, AppVerifier, Program, Run, Statement};
use vortica_openvm::{Arity, Config, Error, Input, Keys};
use vortica_sdk::Control;

use crate::{
    aggregation::{APP, BASELINE, PROVED, verify_stark},
    quick::{FIBONACCI, aggregation_params, config, program, prover},
};

pub fn verify_app(keys: &Keys, program: &Program, proof: &AppProof) -> Result<Statement, Error> {
    AppVerifier::new(keys)?.verify(proof, || program.exe_commit(keys.config()))
}

fn keys_with(params: SystemParams) -> Keys {
    Keys::new(Config::new(AppConfig::riscv32(params), Default::default()).unwrap())
}

#[track_caller]
fn assert_too_weak<T>(result: Result<T, Error>, of: &str) {
    let error = result.err();
    assert!(
        matches!(error, Some(Error::TooLittleSecurity { key, bits: ..100, minimum: 100 }) if key == of),
        "{error:?}"
    );
}

#[test]
fn openvms_parameters_pass_and_each_weakening_of_them_is_refused() {
    for height in [18, 21, 24] {
        assert!(keys_with(standard(height)).app_security_bits().unwrap() >= 100);
    }
    let weakenings: [fn(&mut SystemParams); 5] = [
        |params| {
            params
                .whir
                .rounds
                .iter_mut()
                .for_each(|it| it.num_queries = 0)
        },
        |params| params.whir.rounds[0].num_queries -= 20,
        |params| params.whir.rounds[1].num_queries /= 2,
        |params| params.whir.query_phase_pow_bits = 1,
        |params| params.logup.pow_bits = 1,
    ];
    for weaken in weakenings {
        let mut params = standard(21);
        weaken(&mut params);
        assert_too_weak(keys_with(params).app_security_bits(), "segments");
    }
}

#[test]
fn weak_keys_neither_prove_nor_verify_unless_the_minimum_is_lowered() {
    let mut config = config();
    let program = program(FIBONACCI);
    let bits = APP.statement.security_bits;
    config.set_min_security_bits(bits);
    assert_eq!(
        verify_app(&Keys::new(config.clone()), &program, &APP.proof).unwrap(),
        APP.statement
    );

    config.set_min_security_bits(100);
    let prover = prover(config, "cpu");
    let mut input = Input::default();
    input.push_bytes(&[1, 0, 0, 0]);
    assert_too_weak(
        prover.prove_app(&Run::new(&program, &input), &Control::default()),
        "segments",
    );
    assert_too_weak(
        prover.prove_stark(&Run::new(&program, &input), Arity::MAX, &Control::default()),
        "segments",
    );
    assert_too_weak(verify_app(prover.keys(), &program, &APP.proof), "segments");
    assert_too_weak(
        verify_stark(prover.keys(), &BASELINE, &PROVED.0.proof),
        "segments",
    );
}

#[test]
fn weak_aggregation_over_strong_segments_is_refused() {
    let mut config = Config::default();
    config.set_aggregation_params(aggregation_params(), aggregation_params());
    let keys = Keys::new(config);
    assert!(keys.app_security_bits().is_ok());
    assert_too_weak(keys.stark_security_bits(), "aggregation's leaves");
}
