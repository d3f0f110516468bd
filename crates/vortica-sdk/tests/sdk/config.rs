use openvm_sdk::config::AppConfig;
use openvm_stark_backend::SystemParams;
use openvm_stark_sdk::config::app_params_with_100_bits_security as standard;
use vortica_openvm::{Arity, Config, Error};

use crate::{file, from_windows};

/// What `openvm-sdk` would write for these parameters.
fn toml_with(params: SystemParams) -> String {
    toml::to_string(&AppConfig::riscv32(params)).unwrap()
}

fn read(text: &str) -> Result<Config, Error> {
    Config::read(&file("openvm.toml", text).1)
}

#[test]
fn parameters_default_to_openvms() {
    assert_eq!(*Config::default().params(), standard(24));
    assert_eq!(
        *read("[app_vm_config.rv32i]").unwrap().params(),
        standard(24)
    );
}

#[test]
fn the_configs_parameters_are_read_however_it_was_saved() {
    let text = toml_with(standard(20));
    for text in [from_windows(&text), text] {
        assert_eq!(*read(&text).unwrap().params(), standard(20));
    }
}

#[test]
fn a_height_replaces_standard_parameters_and_no_others() {
    let mut config = read(&toml_with(standard(20))).unwrap();
    config.set_log_stacked_height(21).unwrap();
    assert_eq!(*config.params(), standard(21));

    let mut weak = standard(20);
    weak.whir.rounds[0].num_queries = 1;
    let mut config = read(&toml_with(weak.clone())).unwrap();
    assert!(!config.has_standard_params());
    assert!(matches!(
        config.set_log_stacked_height(21),
        Err(Error::HeightConflict { .. })
    ));
    config.set_log_stacked_height(20).unwrap();
    assert_eq!(*config.params(), weak);
}

#[test]
fn impossible_parameters_are_refused() {
    let spoilers: [fn(&mut SystemParams); 4] = [
        |params| params.n_stack = 0,
        |params| params.n_stack = 60,
        |params| params.whir.rounds.clear(),
        |params| params.logup.pow_bits = 40,
    ];
    for spoil in spoilers {
        let mut params = standard(20);
        spoil(&mut params);
        let message = read(&toml_with(params)).unwrap_err().to_string();
        assert!(message.contains("in system_params"), "{message}");
    }
}

#[test]
fn a_tree_that_would_not_end_or_not_fit_is_refused() {
    for (leaf, internal) in [(0, 3), (5, 3), (4, 1), (4, 4)] {
        assert_eq!(Arity::new(leaf, internal), None);
    }
}
