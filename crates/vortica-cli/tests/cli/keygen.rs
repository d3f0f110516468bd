//! `keygen`, and running from the files that it writes.

use std::fs;

use serde_json::json;

use crate::sandbox::{FIBONACCI_90, FIBONACCI_INPUT, Sandbox, revealing, succeed};

#[test]
fn a_vmexe_and_its_key_need_no_config() {
    let sandbox = Sandbox::with("fibonacci");
    let written = sandbox.json("keygen guest.elf --config quick.toml --output-dir out");
    let names = [
        "app.pk",
        "app.vk",
        "agg_prefix.pk",
        "internal_recursive.pk",
        "internal_recursive.vk",
        "guest.vmexe",
        "guest.commit.json",
        "guest.baseline.json",
    ];
    assert_eq!(
        written["files"],
        json!(names.map(|name| format!("out/{name}")))
    );
    assert_eq!(sandbox.path("out").read_dir().unwrap().count(), names.len());

    let subject = "app --exe out/guest.vmexe --app-pk out/app.pk";
    let proved = sandbox.json(&format!(
        "prove {subject} --input {FIBONACCI_INPUT} --device cpu"
    ));
    assert_eq!(proved["log_stacked_height"], 18);
    let verify = format!("verify {subject} --app-vk out/app.vk --app-commit out/guest.commit.json");
    assert_eq!(
        sandbox.json(&verify)["public_values"],
        revealing(FIBONACCI_90)
    );

    let commit = String::from_utf8(sandbox.read("out/guest.commit.json")).unwrap();
    let own = proved["exe_commit"].as_str().unwrap();
    sandbox.write(
        "out/guest.commit.json",
        commit.replace(own, &format!("0x{:064x}", 1)),
    );
    sandbox.assert_refused(
        &verify,
        "guest.commit.json does not match: it is for the program",
    );
}

#[test]
fn keys_are_cached_and_a_damaged_cache_costs_only_time() {
    let sandbox = Sandbox::with("fibonacci");
    let keygen = || {
        let mut command = sandbox.command("keygen --app-only");
        succeed(command.env("VORTICA_CACHE_DIR", sandbox.path("cache")));
        sandbox.read("app.pk")
    };
    let first = keygen();
    assert!(!sandbox.path("agg_prefix.pk").exists());
    let entries: Vec<_> = sandbox.path("cache/keys").read_dir().unwrap().collect();
    let [Ok(entry)] = &entries[..] else {
        panic!("expected one key in {entries:?}");
    };
    let intact = fs::read(entry.path()).unwrap();

    fs::write(entry.path(), &intact[..intact.len() / 2]).unwrap();
    assert!(keygen() == first);
    assert!(fs::read(entry.path()).unwrap() == intact);
}

#[test]
fn a_large_elf_gives_the_same_executable_from_the_cache_until_it_changes() {
    let sandbox = Sandbox::with("fibonacci");
    let transpile = || {
        let mut command = sandbox.command("keygen guest.elf --config quick.toml --app-only");
        succeed(command.env("VORTICA_CACHE_DIR", sandbox.path("cache")));
        let entries = sandbox.path("cache/programs").read_dir();
        (
            sandbox.read("guest.vmexe"),
            entries.map_or(0, Iterator::count),
        )
    };
    let (exe, entries) = transpile();
    assert_eq!(entries, 0);

    // What follows an ELF's contents changes only its size.
    sandbox.write(
        "guest.elf",
        [sandbox.read("guest.elf"), vec![0; 1 << 20]].concat(),
    );
    assert!(transpile() == (exe.clone(), 1));
    assert!(transpile() == (exe.clone(), 1));

    // nop
    sandbox.patch_guest("guest.elf", &[0x0000_0013]);
    let (other, entries) = transpile();
    assert!(other != exe && entries == 2);
}

#[test]
fn keygen_overwrites_none_of_its_inputs() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.json("keygen guest.elf --app-only");
    sandbox.assert_refused(
        "keygen --app-pk app.pk",
        "app.pk: this command already uses it",
    );
    let again = sandbox.json("keygen guest.vmexe --app-only");
    assert_eq!(again["files"], json!(["./app.pk", "./app.vk"]));
}
