//! Keys, and their files, against `openvm-sdk`.

use std::{fs, path::Path};

use openvm_sdk::{
    SC,
    fs::{read_object_from_file, write_object_to_file},
    keygen::{AggPrefixProvingKey, AppProvingKey, AppVerifyingKey},
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey};
use tempfile::TempDir;
use vortica_openvm::{Config, Error, KeyFile, KeyKind, Keys};

use crate::{
    file,
    quick::{SDK, aggregation_params, config, config_from, config_text, written},
};

fn kinds() -> impl Iterator<Item = KeyKind> {
    KeyKind::APP.iter().chain(KeyKind::AGGREGATION).copied()
}

/// A folder with the SDK's five key files.
fn sdk_files() -> TempDir {
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    let prover = &SDK.aggregation;
    let prefix = AggPrefixProvingKey {
        leaf: prover.leaf_prover.get_pk(),
        internal_for_leaf: prover.internal_for_leaf_prover.get_pk(),
    };
    let recursive = &prover.internal_recursive_prover;
    write_object_to_file(path("app.pk"), &SDK.app).unwrap();
    write_object_to_file(path("app.vk"), SDK.app.get_app_vk()).unwrap();
    write_object_to_file(path("agg_prefix.pk"), prefix).unwrap();
    write_object_to_file(path("internal_recursive.pk"), recursive.get_pk()).unwrap();
    write_object_to_file(path("internal_recursive.vk"), recursive.get_vk()).unwrap();
    folder
}

fn read(folder: &Path, kind: KeyKind) -> KeyFile {
    KeyFile::read(kind, &folder.join(kind.file_name())).unwrap()
}

#[test]
fn our_key_files_are_the_sdks_byte_for_byte() {
    let theirs = sdk_files();
    let ours = TempDir::new().unwrap();
    // The second time, they come from the cache on disk.
    for keys in [Keys::new(config()), Keys::new(config())] {
        for kind in kinds() {
            let path = written(ours.path(), kind.file_name(), |file| keys.write(kind, file));
            let expected = fs::read(theirs.path().join(kind.file_name())).unwrap();
            assert!(fs::read(path).unwrap() == expected, "{kind:?}");
        }
    }
    let path = |name| ours.path().join(name);
    read_object_from_file::<AppProvingKey<SdkVmConfig>, _>(path("app.pk")).unwrap();
    read_object_from_file::<AppVerifyingKey, _>(path("app.vk")).unwrap();
    read_object_from_file::<AggPrefixProvingKey, _>(path("agg_prefix.pk")).unwrap();
    read_object_from_file::<MultiStarkProvingKey<SC>, _>(path("internal_recursive.pk")).unwrap();
    read_object_from_file::<MultiStarkVerifyingKey<SC>, _>(path("internal_recursive.vk")).unwrap();
}

#[test]
fn the_sdks_key_files_bring_their_own_config_and_parameters() {
    let folder = sdk_files();
    let files: Vec<_> = kinds().map(|kind| read(folder.path(), kind)).collect();
    let in_key = files[0].config().unwrap().clone();
    assert_eq!(in_key.params(), config().params());

    let keys = Keys::matching(in_key, &files).unwrap();
    let path = written(folder.path(), "ours", |file| {
        keys.write(KeyKind::AggVk, file)
    });
    let key: MultiStarkVerifyingKey<SC> = read_object_from_file(path).unwrap();
    assert_eq!(key.inner.params, aggregation_params());
}

#[test]
fn a_key_of_another_config_is_refused_by_name() {
    let folder = sdk_files();
    let with = |old: &str, new: &str| {
        assert!(config_text().contains(old));
        config_from(&config_text().replace(old, new))
    };
    let more_chips = || with("[system_params]", "[app_vm_config.keccak]\n[system_params]");
    let mut other_aggregation = config();
    let mut params = aggregation_params();
    params.whir.rounds[0].num_queries += 1;
    other_aggregation.set_aggregation_params(aggregation_params(), params);

    for (config, kind, problem) in [
        (more_chips(), KeyKind::AppPk, "AIRs, and the config's has"),
        (more_chips(), KeyKind::AppVk, "AIRs, and the config's has"),
        (
            with("n_stack = 14", "n_stack = 15"),
            KeyKind::AppPk,
            "log_stacked_height 18, not 19",
        ),
        (
            with("pow_bits = 4", "pow_bits = 5"),
            KeyKind::AppVk,
            "other system_params",
        ),
        (
            with("pow_bits = 4", "pow_bits = 5"),
            KeyKind::AggPrefixPk,
            "another VM config",
        ),
        (
            other_aggregation.clone(),
            KeyKind::AggPk,
            "other aggregation parameters",
        ),
        (
            other_aggregation,
            KeyKind::AggVk,
            "other aggregation parameters",
        ),
    ] {
        let error = Keys::matching(config, &[read(folder.path(), kind)])
            .err()
            .unwrap();
        let message = error.to_string();
        let name = kind.file_name();
        assert!(matches!(error, Error::Mismatch { .. }), "{message}");
        assert!(
            message.contains(name) && message.contains(problem),
            "{message}"
        );
    }
}

#[test]
fn a_key_of_another_kind_or_cut_short_is_refused() {
    let folder = sdk_files();
    for kind in kinds() {
        let whole = fs::read(folder.path().join(kind.file_name())).unwrap();
        let (_kept, cut) = file("cut", &whole[..whole.len() / 2]);
        let refusal = |path: &Path| KeyFile::read(kind, path).err().unwrap().to_string();
        let message = refusal(&cut);
        assert!(
            message.contains(&format!("not a complete {}", kind.file_name())),
            "{message}"
        );
        for other in kinds()
            .filter(|other| *other != kind)
            .map(KeyKind::file_name)
        {
            let message = refusal(&folder.path().join(other));
            let expected = format!("it is an {other}, and an {} is needed", kind.file_name());
            assert!(message.contains(&expected), "{message}");
        }
    }
}

#[test]
fn parameters_that_cannot_be_aggregated_are_refused() {
    let no_grinding: Config = config_from(&config_text().replace("pow_bits = 4", "pow_bits = 0"));
    let folder = TempDir::new().unwrap();
    let file = vortica_openvm::OutputFile::new(&folder.path().join("key"), &[]).unwrap();
    let error = Keys::new(no_grinding)
        .write(KeyKind::AggVk, &file)
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("cannot aggregate: each pow_bits"),
        "{error}"
    );
}
