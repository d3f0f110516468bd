//! A workspace, and git repositories with empty crates under OpenVM's names.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use cargo_lock::Lockfile;
use tempfile::TempDir;

pub const GIT_CRATES: [&str; 21] = [
    "openvm-algebra-circuit",
    "openvm-circuit",
    "openvm-circuit-primitives",
    "openvm-continuations",
    "openvm-cpu-backend",
    "openvm-cuda-backend",
    "openvm-cuda-common",
    "openvm-deferral-circuit",
    "openvm-ecc-circuit",
    "openvm-ecc-guest",
    "openvm-mod-circuit-builder",
    "openvm-pairing-guest",
    "openvm-recursion-circuit",
    "openvm-sdk",
    "openvm-sdk-config",
    "openvm-sha2-air",
    "openvm-stark-backend",
    "openvm-stark-sdk",
    "openvm-transpiler",
    "openvm-verify-stark-circuit",
    "openvm-verify-stark-host",
];
const FEATURES: [&str; 8] = [
    "baby-bear-bn254-poseidon2",
    "cpu-backend",
    "cuda",
    "halo2curves",
    "parallel",
    "root-prover",
    "test-utils",
    "touchemall",
];

pub struct Sandbox(TempDir);

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
}

fn write_crate(folder: &Path, name: &str, version: &str, rest: &str) {
    fs::create_dir_all(folder.join("src")).unwrap();
    fs::write(folder.join("src/lib.rs"), "").unwrap();
    let package =
        format!("[package]\nname = {name:?}\nversion = {version:?}\nedition = \"2021\"\n");
    fs::write(folder.join("Cargo.toml"), package + rest).unwrap();
}

fn succeeded(output: Output) -> Output {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output
}

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().join("a \"work\" $pace")
    }

    pub fn url(&self, repository: &str) -> String {
        format!("file://{}", self.0.path().join(repository).display())
    }

    pub fn with_dependencies(self, lines: &str) -> Self {
        let rest = format!("\n[workspace]\n\n[dependencies]\n{lines}");
        write_crate(&self.root(), "operator", "0.1.0", &rest);
        self
    }

    /// Makes the workspace depend on every crate of the repository, at the commit that `reference` names.
    pub fn with_git(self, version: &str, reference: &str) -> Self {
        self.commit("repository", version);
        let url = self.url("repository");
        let lines = GIT_CRATES.map(|name| format!("{name} = {{ git = {url:?}{reference} }}\n"));
        self.with_dependencies(&lines.concat())
    }

    /// Adds a commit with this `version` to the branch `line/a`, and tags it `v`.
    pub fn commit(&self, repository: &str, version: &str) {
        let folder = self.0.path().join(repository);
        for name in GIT_CRATES {
            let features = FEATURES.map(|it| format!("{it} = []\n")).concat();
            let links = if name == "openvm-cuda-common" {
                "links = \"cuda-common\"\n"
            } else {
                ""
            };
            write_crate(
                &folder.join(name),
                name,
                version,
                &format!("{links}[features]\n{features}"),
            );
            fs::write(folder.join(name).join("build.rs"), "fn main() {}").unwrap();
        }
        for arguments in [
            "init -q -b line/a",
            "add .",
            "commit -qm crates",
            "tag -f v",
        ] {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
            git.args(arguments.split(' '))
                .env("GIT_CONFIG_GLOBAL", "/dev/null");
            succeeded(git.current_dir(&folder).output().unwrap());
        }
    }

    pub fn write_manifest(&self, text: &str) {
        fs::write(self.root().join("Cargo.toml"), text).unwrap();
    }

    /// The manifest, and the lock file if there is one.
    pub fn files(&self) -> (String, Option<String>) {
        let read = |name| fs::read_to_string(self.root().join(name));
        (read("Cargo.toml").unwrap(), read("Cargo.lock").ok())
    }

    fn update(&self, flags: &[&str]) -> Output {
        let mut cargo = Command::new("cargo");
        cargo.args(["update", "--workspace"]).args(flags);
        succeeded(cargo.current_dir(self.root()).output().unwrap())
    }

    pub fn resolve(&self) {
        self.update(&[]);
    }

    /// What Cargo warns of. This fails if the lock file is out of date.
    pub fn cargo_warnings(&self) -> String {
        let text = String::from_utf8(self.update(&["--locked"]).stderr).unwrap();
        text.lines().filter(|it| it.contains("warning")).collect()
    }

    /// Copies each `openvm` package of the workspace into a folder beside it, and returns that.
    pub fn copy_openvm(&self) -> PathBuf {
        let mut cargo = Command::new("cargo");
        cargo.args([
            "metadata",
            "--format-version=1",
            "--filter-platform=x86_64-unknown-linux-gnu",
        ]);
        let output = succeeded(cargo.current_dir(self.root()).output().unwrap());
        let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let copies = self.0.path().join("copies");
        fs::create_dir(&copies).unwrap();
        for package in metadata["packages"].as_array().unwrap() {
            let [name, manifest] =
                ["name", "manifest_path"].map(|it| package[it].as_str().unwrap());
            if name.starts_with("openvm") {
                let mut copy = Command::new("cp");
                copy.arg("-R").arg(Path::new(manifest).parent().unwrap());
                succeeded(copy.arg(copies.join(name)).output().unwrap());
            }
        }
        copies
    }

    /// What a build compiles, which can be less than the lock file has.
    pub fn built_packages(&self) -> String {
        let mut tree = Command::new("cargo");
        tree.args(["tree", "--locked"]).current_dir(self.root());
        String::from_utf8(succeeded(tree.output().unwrap()).stdout).unwrap()
    }

    fn lock(&self) -> Lockfile {
        self.files().1.unwrap().parse().unwrap()
    }

    /// Each with its version and source.
    pub fn openvm_packages(&self) -> Vec<String> {
        let packages = self.lock().packages.into_iter();
        let openvm = packages.filter(|it| it.name.as_str().starts_with("openvm"));
        let source = |it: Option<cargo_lock::SourceId>| it.map(|it| it.to_string());
        openvm
            .map(|it| format!("{} {} {:?}", it.name, it.version, source(it.source)))
            .collect()
    }

    pub fn has_drop_in(&self) -> bool {
        let packages = self.lock().packages;
        let sources = |name| {
            let named = packages.iter().filter(|it| it.name.as_str() == name);
            Vec::from_iter(named.map(|it| it.source.clone()))
        };
        sources("openvm-cuda-backend") == [None] && sources("vortica") == [None]
    }

    pub fn patch(&self, flags: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vortica-patch"));
        command.env("VORTICA_CHECKOUT", checkout());
        command.arg(self.root()).args(flags).output().unwrap()
    }

    pub fn succeed(&self, flags: &[&str]) -> String {
        String::from_utf8(succeeded(self.patch(flags)).stdout).unwrap()
    }

    /// The error, which has left both files as they were.
    pub fn fail(&self) -> String {
        let before = self.files();
        let output = self.patch(&[]);
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert_eq!(self.files(), before);
        String::from_utf8(output.stderr).unwrap()
    }
}
