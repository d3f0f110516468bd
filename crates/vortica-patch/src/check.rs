//! Testing a drop-in against a workspace's own backend.
//!
//! The test is a small workspace of its own, with the patches and the lock file of the real one. Cargo is started in the real
//! one's folder, so its toolchain and settings apply.

use std::{
    env, fs,
    io::{self, Write},
    path::Path,
};

use cargo_lock::Lockfile;
use tempfile::TempDir;
use toml_edit::{DocumentMut, Item, TableLike, value};

use crate::{
    Patched,
    error::{Error, Result},
    other_choice,
    resolution::{BACKEND, PROVER, Resolution, version_and_source},
    workspace::{Workspace, at},
};

/// The exit code of `seeded_proofs` for a proof that the verifier has rejected.
const REJECTED: i32 = 3;
/// The build script of `openvm-cuda-common` needs `nvcc`, for a library that the test does not link. This setting skips it.
const WITHOUT_NVCC: &str = "cuda-common.rustc-link-lib=[]";

/// Compiles the drop-in of `patched`, and has the backend's verifier check seeded proofs. It returns what was accepted.
pub fn run(workspace: &Workspace, checkout: &Path, patched: &Patched) -> Result<String> {
    let folder = at(&env::temp_dir(), TempDir::new_in)?;
    let [manifest, lock] = ["Cargo.toml", "Cargo.lock"].map(|name| folder.path().join(name));
    let text = manifest_of_test(workspace, checkout, patched)?.to_string();
    at(&manifest, |path| fs::write(path, text))?;
    at(&lock, |path| fs::write(path, &patched.lock))?;

    let about = workspace.cargo(&["-vV"])?;
    let host = about.lines().find_map(|it| it.strip_prefix("host: "));
    let without_nvcc = format!("target.{}.{WITHOUT_NVCC}", host.unwrap_or_default());
    let target = env::var_os("CARGO_TARGET_DIR");
    let target = target.map_or_else(|| checkout.join("target/check"), Into::into);
    let cargo = |command| {
        let [manifest, target] = [&manifest, &target].map(|it| it.to_string_lossy());
        let paths = ["--manifest-path", &manifest, "--target-dir", &target];
        let flags = [
            "--quiet",
            "--message-format=short",
            "--config",
            &without_nvcc,
        ];
        workspace.cargo(&[&[command], &flags[..], &paths].concat())
    };
    let backend = patched.backend.clone();

    announce("Compiling the drop-in against this backend, which takes a few minutes");
    if let Err(Error::Cargo { message: cause, .. }) = cargo("build") {
        return Err(Error::DoesNotCompile { backend, cause });
    }
    let built = Resolution(Lockfile::load(&lock)?);
    let theirs = Resolution(patched.lock.parse()?);
    let [used, wanted] = [&built, &theirs].map(|it| it.only(BACKEND).map(version_and_source));
    if used != wanted {
        return Err(other_choice(&theirs, &built));
    }
    announce("Proving seeded AIRs");
    match cargo("run") {
        Ok(accepted) => Ok(accepted.trim_end().to_owned()),
        Err(Error::Cargo {
            message: cause,
            code,
            ..
        }) => Err(match code {
            Some(REJECTED) => Error::OtherProtocol { backend, cause },
            _ => Error::DoesNotProve { backend, cause },
        }),
        Err(other) => Err(other),
    }
}

fn announce(step: &str) {
    let _ = writeln!(io::stderr(), "{step}");
}

fn manifest_of_test(
    workspace: &Workspace,
    checkout: &Path,
    patched: &Patched,
) -> Result<DocumentMut> {
    let path = |path: &Path| value(&*path.to_string_lossy());
    let mut test: DocumentMut = r#"
        package = { name = "vortica-check", edition = "2024" }
        bin = [{ name = "seeded-proofs" }]
        workspace = {}
        profile.dev = { debug = false, incremental = false }
        dependencies.openvm-cuda-backend.features = ["baby-bear-bn254-poseidon2", "emulator"]
    "#
    .parse()?;
    test["bin"][0]["path"] = path(&checkout.join("compat/examples/seeded_proofs.rs"));

    let drop_in = checkout.join(&patched.drop_in.folder);
    let own: DocumentMut = at(&drop_in.join("Cargo.toml"), fs::read_to_string)?.parse()?;
    test["dependencies"][PROVER]["path"] = path(&drop_in);
    for name in ["vortica", "vortica-testkit"] {
        let folder = own["dependencies"][name]["path"].as_str();
        test["dependencies"][name]["path"] = path(&drop_in.join(folder.unwrap_or_default()));
    }

    let mut theirs: DocumentMut = patched.manifest.parse()?;
    let mut patches = theirs.remove("patch").unwrap_or_default();
    for entry in values(&mut patches).flat_map(values) {
        if let Some(folder) = entry.get("path").and_then(Item::as_str) {
            entry["path"] = path(&workspace.root.join(folder));
        }
    }
    test["patch"] = patches;
    Ok(test)
}

fn values(table: &mut Item) -> impl Iterator<Item = &mut Item> {
    let entries = table.as_table_like_mut().into_iter();
    entries.flat_map(TableLike::iter_mut).map(|(_, it)| it)
}
