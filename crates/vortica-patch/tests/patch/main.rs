//! The script on small workspaces, with Cargo's real resolver. It needs the index of crates.io.

mod newer;
mod sandbox;

use std::fs;

use sandbox::{GIT_CRATES, Sandbox};

const PROVER: &str = "openvm-cuda-backend";

fn from_crates_io(version: &str) -> Sandbox {
    let pins = [
        "cuda-backend",
        "cuda-common",
        "stark-backend",
        "stark-sdk",
        "cpu-backend",
    ];
    let pins = pins.map(|name| format!("openvm-{name} = \"={version}\"\n"));
    Sandbox::new().with_dependencies(&pins.concat())
}

/// The line of a manifest that adds `vortica-sdk`.
fn library() -> String {
    let path = sandbox::checkout().join("crates/vortica-sdk");
    format!("vortica-sdk = {{ path = {path:?} }}\n")
}

/// Patches, patches again and undoes, and returns the patched manifest.
fn round_trip(sandbox: &Sandbox) -> String {
    let (manifest, _) = sandbox.files();
    sandbox.resolve();
    let before = sandbox.openvm_packages();

    assert!(sandbox.succeed(&[]).contains("now proves"));
    assert_eq!(sandbox.cargo_warnings(), "");
    let others = |mut packages: Vec<String>| {
        packages.retain(|it| !it.starts_with(PROVER));
        packages
    };
    assert_eq!(others(sandbox.openvm_packages()), others(before.clone()));
    assert!(sandbox.has_drop_in());
    let patched = sandbox.files();

    assert!(sandbox.succeed(&[]).contains("already proves"));
    assert_eq!(sandbox.files(), patched);

    sandbox.succeed(&["--undo"]);
    assert_eq!(sandbox.files().0, manifest);
    assert_eq!(sandbox.openvm_packages(), before);
    patched.0
}

#[test]
fn each_published_backend_is_patched_and_keeps_its_version() {
    for (version, folder) in [("2.0.0", "compat/2.0.0\""), ("2.0.1", "compat\"")] {
        let sandbox = from_crates_io(version);
        assert!(round_trip(&sandbox).contains(folder));
        // Now only the lock file holds the version.
        sandbox.write_manifest(&sandbox.files().0.replace("\"=", "\""));
        assert!(round_trip(&sandbox).contains(folder));
    }
}

#[test]
fn a_backend_from_git_is_patched_whatever_names_its_commit() {
    for (version, reference) in [
        ("2.0.0", r#", tag = "v""#),
        ("2.0.1", r#", branch = "line/a""#),
        ("2.0.0", r#", rev = "v""#),
        ("2.0.1", ""),
    ] {
        let patched = round_trip(&Sandbox::new().with_git(version, reference));
        assert!(patched.contains(&format!("{reference} }}")), "{patched}");
    }
}

#[test]
fn a_branch_that_has_moved_stays_at_its_locked_commit() {
    let sandbox = Sandbox::new().with_git("2.0.0", r#", branch = "line/a""#);
    sandbox.resolve();
    sandbox.commit("repository", "2.1.0");
    round_trip(&sandbox);
}

#[test]
fn the_owners_patches_comments_and_line_ends_stay() {
    let sandbox = Sandbox::new().with_git("2.0.0", "");
    let own = format!(
        "\n[patch.'crates-io'] # mine\nopenvm-sdk = {{ git = {:?} }} # too\n\n# Last.\n[profile.release]\nlto = true",
        sandbox.url("repository")
    );
    let plain = sandbox.files().0 + &own;
    for manifest in [
        plain.clone(),
        format!("\u{feff}{}\r\n", plain.replace('\n', "\r\n")),
    ] {
        sandbox.write_manifest(&manifest);
        let patched = round_trip(&sandbox);
        let is_old = |line: &&str| !line.contains("added by Vortica") && !line.is_empty();
        assert!(
            patched
                .lines()
                .filter(is_old)
                .eq(manifest.lines().filter(is_old))
        );
        assert_eq!(patched.matches("openvm-sdk = ").count(), 2, "{patched}");
        let ends = patched.matches("\r\n").count();
        assert!(
            ends == 0 || ends == patched.matches('\n').count(),
            "{patched:?}"
        );
    }
}

#[test]
fn a_fork_that_the_workspace_is_patched_to_is_replaced_and_comes_back() {
    let sandbox = Sandbox::new().with_git("2.0.0", "");
    sandbox.commit("fork", "2.0.0");
    let source = sandbox.url("repository");
    let fork = sandbox.url("fork");
    let others = GIT_CRATES.iter().filter(|&&name| name != PROVER);
    let others: String = others
        .map(|name| format!("{name} = {{ git = {fork:?} }}\n"))
        .collect();
    let plain = sandbox.files().0;
    for prover in [
        format!("{PROVER} = {{ git = {fork:?} }}\n"),
        format!("\n[patch.{source:?}.{PROVER}]\ngit = {fork:?}\n"),
    ] {
        sandbox.write_manifest(&format!("{plain}\n[patch.{source:?}]\n{others}{prover}"));
        round_trip(&sandbox);
    }
}

#[test]
fn an_entry_that_the_owner_adds_to_our_table_outlives_the_patch() {
    let sandbox = from_crates_io("2.0.1");
    let plain = sandbox.files().0;
    sandbox.commit("repository", "9.0.0");
    sandbox.succeed(&[]);
    let own = format!("openvm-sdk = {{ git = {:?} }}\n", sandbox.url("repository"));
    sandbox.write_manifest(&(sandbox.files().0 + &own));
    sandbox.succeed(&["--undo"]);
    assert_eq!(
        sandbox.files().0,
        format!("{plain}\n[patch.crates-io]\n{own}")
    );
}

#[test]
fn the_patch_follows_the_workspace_to_another_version() {
    let sandbox = from_crates_io("2.0.0");
    sandbox.succeed(&[]);
    sandbox.write_manifest(&sandbox.files().0.replace("=2.0.0", "=2.0.1"));
    assert!(sandbox.succeed(&[]).contains("2.0.1 from crates.io"));
    assert!(sandbox.has_drop_in() && !sandbox.files().0.contains("2.0.0"));
}

#[test]
fn the_library_gets_the_workspaces_own_openvm_with_or_without_cuda() {
    for (has_cuda, is_built_unpatched) in [(true, false), (false, false), (false, true)] {
        let sandbox = Sandbox::new().with_git("2.0.0", r#", tag = "v""#);
        let lines = sandbox.files().0;
        let lines = lines
            .split_inclusive('\n')
            .filter(|it| has_cuda || !it.contains("-cuda-"));
        let manifest = String::from_iter(lines);
        sandbox.write_manifest(&manifest);
        sandbox.resolve();
        let before = sandbox.openvm_packages().len();
        sandbox.write_manifest(&(manifest + &library()));
        if is_built_unpatched {
            sandbox.resolve();
        }
        sandbox.succeed(&[]);
        let after = sandbox.openvm_packages();
        assert!(
            after.len() == before && !after.concat().contains("registry"),
            "{after:#?}"
        );
        assert_eq!(
            (sandbox.has_drop_in(), sandbox.cargo_warnings()),
            (has_cuda, String::new())
        );
        let patched = sandbox.files();
        sandbox.succeed(&[]);
        assert_eq!(sandbox.files(), patched);
    }
}

#[test]
fn the_library_with_openvm_from_crates_io_needs_no_patch_and_no_cuda() {
    let sandbox =
        Sandbox::new().with_dependencies(&("openvm-sdk = \"=2.0.2\"\n".to_owned() + &library()));
    sandbox.resolve();
    let before = sandbox.files();
    assert!(!sandbox.built_packages().contains("cuda-backend"));
    assert!(sandbox.succeed(&[]).contains("2.0.2 from crates.io"));
    assert_eq!(sandbox.files(), before);
}

#[test]
fn a_version_that_is_not_served_is_named_and_changes_nothing() {
    for version in ["3.0.0", "2.0.0-alpha", "1.4.0"] {
        let error = Sandbox::new().with_git(version, "").fail();
        assert!(
            error.contains(&format!("{PROVER} {version} from git")),
            "{error}"
        );
        assert!(error.contains("serves only backends 2.x"), "{error}");
    }
}

#[test]
fn a_patch_that_does_not_take_is_taken_back() {
    // The drop-in has no such feature, so Cargo keeps the original.
    let sandbox = Sandbox::new().with_git("2.0.0", "");
    let line = format!("{PROVER} = {{ ");
    let manifest = sandbox
        .files()
        .0
        .replace(&line, &format!("{line}features = [\"cuda\"], "));
    sandbox.write_manifest(&manifest);
    sandbox.resolve();
    let error = sandbox.fail();
    assert!(error.contains("has not taken"), "{error}");
}

#[test]
fn what_cannot_be_patched_gets_its_remedy() {
    assert!(
        Sandbox::new()
            .with_dependencies("")
            .fail()
            .contains("feature `cuda`")
    );

    let sandbox = Sandbox::new().with_git("2.0.0", "");
    let plain = sandbox.files().0;
    let url = sandbox.url("repository");
    let inline = format!("\n[patch]\ncrates-io = {{ openvm-sdk = {{ git = {url:?} }} }}\n");
    sandbox.write_manifest(&(plain + &inline));
    assert!(sandbox.fail().contains("give them a [patch.…] table"));

    fs::remove_dir_all(sandbox.root()).unwrap();
    let output = sandbox.patch(&[]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("No such file"));
}
