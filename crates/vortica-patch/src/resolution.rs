//! What a workspace resolves to, by its lock file.

use cargo_lock::{Lockfile, Package, SourceId};

use crate::error::{Error, Result};

pub const PROVER: &str = "openvm-cuda-backend";
/// This crate links a native library, so a workspace has only one. That makes it the measure of the backend's version and
/// source, patched or not.
pub const COMMON: &str = "openvm-cuda-common";
pub const BACKEND: &str = "openvm-stark-backend";
/// The backend's crates that Vortica's manifests name.
pub const BACKEND_CRATES: [&str; 4] = [COMMON, BACKEND, "openvm-cpu-backend", "openvm-stark-sdk"];

pub struct Resolution(pub Lockfile);

impl Resolution {
    /// The packages of this `name`, without those of OpenVM 1, which some keep to verify old proofs.
    fn all(&self, name: &str) -> Vec<&Package> {
        let named = self.0.packages.iter().filter(|it| it.name.as_str() == name);
        named.filter(|it| it.version.major >= 2).collect()
    }

    /// The package of this `name`, if there is just one.
    pub fn only(&self, name: &str) -> Option<&Package> {
        <[_; 1]>::try_from(self.all(name)).ok().map(|[it]| it)
    }

    /// The package of this `name` that is from git, if there is just one.
    pub fn only_from_git(&self, name: &str) -> Option<&Package> {
        let mut all = self.all(name);
        all.retain(|it| it.source.as_ref().is_some_and(SourceId::is_git));
        <[_; 1]>::try_from(all).ok().map(|[it]| it)
    }

    /// Whether the workspace uses `vortica-sdk`.
    pub fn has_library(&self) -> bool {
        self.0
            .packages
            .iter()
            .any(|it| it.name.as_str() == "vortica-sdk")
    }

    /// The SDK that the workspace and `vortica-sdk` share, if they share that and its backend.
    pub fn shared_sdk(&self) -> Option<&Package> {
        self.only(BACKEND).and(self.only("openvm-sdk"))
    }

    /// The lock file without the copies from crates.io of OpenVM's crates from git, which Vortica has brought in. Cargo
    /// would keep those, and leave the patches for them unused.
    pub fn without_copies(&self) -> String {
        let is_copy = |name: &str, major, source: &Option<SourceId>| {
            let is_published = source.as_ref().is_some_and(SourceId::is_default_registry);
            is_published
                && major >= 2
                && name.starts_with("openvm")
                && self.only_from_git(name).is_some()
        };
        let mut lock = self.0.clone();
        lock.packages
            .retain(|it| !is_copy(it.name.as_str(), it.version.major, &it.source));
        for package in &mut lock.packages {
            package
                .dependencies
                .retain(|it| !is_copy(it.name.as_str(), it.version.major, &it.source));
        }
        lock.to_string()
    }

    /// A package of the backend, with its version and source.
    pub fn backend(&self) -> Result<&Package> {
        let named = |name| self.0.packages.iter().find(|it| it.name.as_str() == name);
        // Beside a backend from git, one from crates.io is a copy that the library has brought in.
        let common = self.only_from_git(COMMON).or(named(COMMON));
        let prover = named(PROVER).filter(|_| !self.only_lists_prover());
        prover.and(common).ok_or(Error::NoBackend)
    }

    /// Whether the prover is in the lock file only because of the library. That turns on OpenVM's feature `root-prover`, for
    /// which Cargo locks the prover and does not build it. With the feature `cuda`, more crates depend on it.
    fn only_lists_prover(&self) -> bool {
        let uses_prover =
            |it: &&Package| it.dependencies.iter().any(|it| it.name.as_str() == PROVER);
        let mut users = self.0.packages.iter().filter(uses_prover);
        self.has_library()
            && users.all(|it| ["openvm-continuations", "openvm-sdk"].contains(&it.name.as_str()))
    }

    /// Whether the drop-in is the only prover, and there is one backend for it and for OpenVM.
    pub fn has_drop_in(&self) -> bool {
        let is_ours = |it: &Package| {
            it.dependencies
                .iter()
                .any(|it| it.name.as_str() == "vortica")
        };
        self.only(PROVER).is_some_and(is_ours) && self.only(BACKEND).is_some()
    }

    /// The lock file with the original prover in place of the drop-in. If Cargo had to find that itself, it
    /// would take the latest commit or version, and move the whole backend there.
    pub fn with_original(&self) -> Option<String> {
        let source = self
            .backend()
            .ok()
            .filter(|_| self.has_drop_in())?
            .source
            .clone();
        let mut lock = self.0.clone();
        for package in &mut lock.packages {
            if package.name.as_str() == PROVER {
                package.source = source.clone();
                package
                    .dependencies
                    .retain(|it| !it.name.as_str().starts_with("vortica"));
            }
            let uses = package.dependencies.iter_mut();
            uses.filter(|it| it.name.as_str() == PROVER)
                .for_each(|it| it.source = source.clone());
        }
        Some(lock.to_string())
    }

    /// The versions and sources of the backend's crates.
    pub fn describe(&self) -> String {
        let is_backend = |it: &&Package| [PROVER, COMMON, BACKEND].contains(&it.name.as_str());
        let packages = self.0.packages.iter().filter(is_backend);
        let names = packages.map(|it| format!("{} {}", it.name, version_and_source(it)));
        names.collect::<Vec<_>>().join(", ")
    }
}

pub fn version_and_source(package: &Package) -> String {
    let source = match &package.source {
        None => "a folder".into(),
        Some(source) if source.is_default_registry() => "crates.io".into(),
        Some(source) => source.to_string(),
    };
    format!("{} from {source}", package.version)
}
