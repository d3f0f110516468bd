//! Each of OpenVM's files, given where another is needed.

use serde_json::json;

use crate::aggregating::{SUBJECT, sandbox};

#[test]
fn a_file_of_a_neighbouring_kind_is_called_what_it_is() {
    let sandbox = sandbox();
    let quick = "guest.elf --config quick.toml";
    sandbox.json(&format!(
        "prove app {quick} --input 0101000000 --device cpu"
    ));
    let exe_commit = sandbox.json(&format!("verify app {quick}"))["exe_commit"].clone();
    let commit = json!({"app_exe_commit": exe_commit, "app_vm_commit": exe_commit});
    sandbox.write("guest.commit.json", commit.to_string());
    sandbox.json(&format!("keygen {quick} --app-only"));
    sandbox.write("input.json", r#"{"input": ["01"]}"#);
    sandbox.write(
        "guest.elf.zst",
        zstd::encode_all(&*sandbox.read("guest.elf"), 1).unwrap(),
    );
    let files = [
        ("guest.elf", "an ELF", "program"),
        ("guest.vmexe", "a .vmexe", "program"),
        ("quick.toml", "an openvm.toml", "openvm.toml"),
        ("input.json", "an input in OpenVM's JSON form", "JSON form"),
        ("guest.app.proof", "an app proof", "app proof"),
        (
            "guest.stark.proof",
            "an aggregated proof",
            "aggregated proof",
        ),
        ("guest.baseline.json", "a .baseline.json", ".baseline.json"),
        ("guest.commit.json", "a .commit.json", ".commit.json"),
        ("app.vk", "an app.vk", "app.vk"),
        ("guest.elf.zst", "compressed with zstd", ""),
    ];
    for (place, needed) in [
        ("run".to_owned(), "program"),
        ("run guest.elf --config".into(), "openvm.toml"),
        (format!("run {quick} --input"), "JSON form"),
        (format!("verify app {quick} --proof"), "app proof"),
        (format!("verify {SUBJECT} --proof"), "aggregated proof"),
        ("verify stark --app-baseline".into(), ".baseline.json"),
        ("verify app --app-commit".into(), ".commit.json"),
    ] {
        for (file, found, _) in files.iter().filter(|it| it.2 != needed) {
            sandbox.assert_refused(
                &format!("{place} {file}"),
                &format!("{file}: it is {found}, and "),
            );
        }
    }
}
