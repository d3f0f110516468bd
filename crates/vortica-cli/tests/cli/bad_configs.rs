//! Configs that cannot work, or that say something which has no effect.

use crate::sandbox::{FIBONACCI_INPUT, Sandbox, succeed};

#[test]
fn an_unknown_key_gets_a_warning_and_the_run_goes_on() {
    let sandbox = Sandbox::with_case("unknown-table");
    let (_, said) = succeed(&mut sandbox.command("run guest.elf"));
    assert!(
        said.contains(r#""app_vm_config.keccak256" is unknown"#) && said.contains(" keccak, "),
        "{said}"
    );

    let config = "[app_vm_config.rv32i]\nfast = true\n[app_vm_config.io]\n[app_vm_config.sha256]";
    sandbox.write("openvm.toml", config);
    let (_, said) = succeed(&mut sandbox.command("run guest.elf"));
    for text in [r#""app_vm_config.rv32i.fast""#, "calls it sha2"] {
        assert!(said.contains(text), "no {text} in {said}");
    }
}

#[test]
fn keys_that_real_configs_keep_from_openvm_1_get_no_warning() {
    let sandbox = Sandbox::with_case("endless-loop");
    sandbox.write(
        "openvm.toml",
        "openvm_version = \"v1.5\"\n[app_fri_params.fri_params]\nlog_blowup = 1\n[app_vm_config.rv32i]\n\
         [app_vm_config.io]\n[app_vm_config.castf]",
    );
    assert_eq!(sandbox.json("run short.elf")["segments"], 1);
}

#[test]
fn a_value_that_cannot_work_is_refused_by_its_key() {
    Sandbox::with_case("composite-modulus").assert_refused(
        "run guest.elf",
        "modulus 1 of app_vm_config.modular.supported_moduli",
    );

    let sandbox = Sandbox::with("fibonacci");
    let quick = String::from_utf8(sandbox.read("quick.toml")).unwrap();
    let refused = |config: String, cause: &str| {
        sandbox.write("bad.toml", config);
        sandbox.assert_refused(
            &format!("prove app guest.elf --config bad.toml --input {FIBONACCI_INPUT}"),
            cause,
        );
    };
    for (key, sound, values) in [
        ("num_public_values", 32, &[0, 24, 64][..]),
        ("addr_space_height", 3, &[1, 60]),
        ("pointer_max_bits", 29, &[2, 15, 31, 64]),
        ("timestamp_max_bits", 29, &[17, 30]),
        ("decomp", 17, &[0, 15, 40]),
        ("max_constraint_degree", 3, &[2]),
        ("log_max_message_length", 7, &[1]),
        ("w_stack", 2048, &[1]),
        ("max_interaction_count", 2_013_265_921, &[5]),
    ] {
        for value in values {
            refused(
                quick.replace(&format!("{key} = {sound}"), &format!("{key} = {value}")),
                key,
            );
        }
    }
    let huge = format!("1{}", "0".repeat(120));
    for (table, cause) in [
        (
            "modular]\nsupported_moduli = [\"7\", \"256\"]".to_owned(),
            "modulus 2 of app_vm_config.modular",
        ),
        (
            "modular]\nsupported_moduli = [\"1\"]".into(),
            "must be above 1",
        ),
        (
            format!("fp2]\nsupported_moduli = [[\"A\", \"{huge}\"]]"),
            "fp2.supported_moduli must be above 1, and have at most 384 bits",
        ),
        (
            "rv32m]\nrange_tuple_checker_sizes = [256, 1000]".into(),
            "rv32m.range_tuple_checker_sizes",
        ),
        (
            "rv32m]\nrange_tuple_checker_sizes = [256, 1024]".into(),
            "is below [256, 2048]",
        ),
    ] {
        refused(format!("{quick}[app_vm_config.{table}"), cause);
    }

    // Address spaces that are not used cost little, however many there are. Pointers need no more bits than memory has.
    let wide = quick.replace("addr_space_height = 3", "addr_space_height = 14");
    let wide = wide.replace("pointer_max_bits = 29", "pointer_max_bits = 22");
    sandbox.write("wide.toml", wide);
    sandbox.json(&format!(
        "prove app guest.elf --config wide.toml --input {FIBONACCI_INPUT} --device cpu"
    ));

    // OpenVM needs no search for these, prime or not, or finds what it looks for.
    sandbox.write(
        "odd.toml",
        quick + "[app_vm_config.modular]\nsupported_moduli = [\"15\", \"21\", \"17\"]",
    );
    sandbox.json(&format!(
        "run guest.elf --config odd.toml --input {FIBONACCI_INPUT}"
    ));
}
