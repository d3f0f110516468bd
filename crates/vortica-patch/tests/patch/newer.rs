//! Backends that the drop-in has not seen: copies of the published one, under a newer number.

use std::{fs, path::Path};

use crate::{from_crates_io, sandbox::Sandbox};

const NEWER: &str = "2.9.0-rc.1";

fn replace(file: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(from), "{} has no {from}", file.display());
    fs::write(file, text.replace(from, to)).unwrap();
}

/// Has the workspace take the backend from the folders in `copies`, as version [`NEWER`].
fn move_to(sandbox: &Sandbox, copies: &Path) {
    let mut manifest = sandbox.files().0.replace("2.0.1", NEWER) + "\n[patch.crates-io]\n";
    for copy in fs::read_dir(copies).unwrap() {
        let name = copy.unwrap().file_name().into_string().unwrap();
        let file = copies.join(&name).join("Cargo.toml");
        let mut own: toml_edit::DocumentMut = fs::read_to_string(&file).unwrap().parse().unwrap();
        own["package"]["version"] = NEWER.into();
        for table in ["dependencies", "build-dependencies"] {
            let entries = own.get_mut(table).and_then(|it| it.as_table_mut());
            for (key, entry) in entries.into_iter().flat_map(|it| it.iter_mut()) {
                if key.starts_with("openvm") {
                    entry["version"] = NEWER.into();
                }
            }
        }
        fs::write(file, own.to_string()).unwrap();
        manifest += &format!("{name} = {{ path = \"../copies/{name}\" }}\n");
    }
    sandbox.write_manifest(&manifest);
    sandbox.resolve();
}

/// One test, since each step builds on what the one before has compiled.
#[test]
fn a_newer_backend_is_served_only_if_it_compiles_and_its_verifier_accepts() {
    let sandbox = from_crates_io("2.0.1");
    let copies = sandbox.copy_openvm();
    move_to(&sandbox, &copies);
    let unpatched = sandbox.files();
    let packages = sandbox.openvm_packages();

    let checked = sandbox.succeed(&["--check"]);
    assert!(
        checked.contains(NEWER) && checked.contains("accepts 14 proofs"),
        "{checked}"
    );
    assert_eq!(sandbox.files(), unpatched);

    let patched = sandbox.succeed(&[]);
    assert!(
        patched.contains("now proves") && patched.contains("accepts"),
        "{patched}"
    );
    assert!(sandbox.has_drop_in());
    assert_eq!(sandbox.cargo_warnings(), "");
    sandbox.succeed(&["--undo"]);
    assert_eq!(sandbox.files().0, unpatched.0);
    assert_eq!(sandbox.openvm_packages(), packages);

    let pool = copies.join("openvm-cuda-common/src/memory_manager/mod.rs");
    let (kept, hidden) = ("pub fn d_malloc_on(", "pub(crate) fn d_malloc_on(");
    replace(&pool, kept, hidden);
    let error = sandbox.fail();
    assert!(
        error.contains("compiling the drop-in has failed") && error.contains("d_malloc_on"),
        "{error}"
    );
    replace(&pool, hidden, kept);

    // The transcript now takes a commitment twice, in the backend's prover as in its verifier.
    let sponge = copies.join("openvm-stark-backend/src/transcript/duplex_sponge.rs");
    let once = "CanObserve::observe(self, digest);";
    replace(&sponge, once, &once.repeat(2));
    let error = sandbox.fail();
    assert!(error.contains("has another protocol"), "{error}");
}
