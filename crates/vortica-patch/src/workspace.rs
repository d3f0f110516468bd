//! A workspace's manifest and lock file, and Cargo's resolver.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    process::Command,
};

use cargo_lock::{Lockfile, Package};
use tempfile::NamedTempFile;
use url::Url;

use crate::{
    error::{Error, Result},
    resolution::Resolution,
};

pub struct Workspace {
    pub root: PathBuf,
    /// The two files as they were found.
    pub manifest: String,
    lock: Option<String>,
}

impl Workspace {
    /// `path` is any folder in the workspace, or a `Cargo.toml` in it.
    pub fn open(path: &Path) -> Result<Self> {
        let mut root = at(path, fs::canonicalize)?;
        if root.is_file() {
            root.pop();
        }
        let found = cargo(
            &root,
            &["locate-project", "--workspace", "--message-format=plain"],
        )?;
        let manifest = Path::new(found.trim_end_matches('\n'));
        let lock = at(
            &manifest.with_file_name("Cargo.lock"),
            |path| match fs::read_to_string(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                other => other.map(Some),
            },
        )?;
        Ok(Self {
            root: manifest.parent().unwrap_or(&root).to_owned(),
            manifest: at(manifest, fs::read_to_string)?,
            lock,
        })
    }

    /// Puts `manifest` in place, and brings the lock file in step with it. No package is updated that need
    /// not be.
    pub fn resolve(&self, manifest: &str) -> Result<Resolution> {
        self.write("Cargo.toml", manifest)?;
        cargo(&self.root, &["update", "--workspace", "--quiet"])?;
        Ok(Resolution(Lockfile::load(self.root.join("Cargo.lock"))?))
    }

    /// Resolves a `manifest` without the patch, which the lock file may have had.
    pub fn resolve_unpatched(&self, manifest: &str) -> Result<Resolution> {
        if let Some(lock) = self.first_resolution().and_then(|it| it.with_original()) {
            self.write("Cargo.lock", &lock)?;
        }
        self.resolve(manifest)
    }

    /// Resolves a `manifest` with the patch. `before` is how the workspace resolved without it.
    pub fn resolve_patched(&self, manifest: &str, before: &Resolution) -> Result<Resolution> {
        if before.has_library() && before.shared_sdk().is_none() {
            self.write("Cargo.lock", &before.without_copies())?;
        }
        self.resolve(manifest)
    }

    /// Runs Cargo here, and returns its output.
    pub fn cargo(&self, arguments: &[&str]) -> Result<String> {
        cargo(&self.root, arguments)
    }

    /// The path from here to a `folder`.
    pub fn way_to(&self, folder: &Path) -> PathBuf {
        pathdiff::diff_paths(folder, &self.root).unwrap_or_else(|| folder.to_owned())
    }

    /// The folder of a package that comes from one.
    pub fn folder_of(&self, package: &Package) -> Result<PathBuf> {
        let id = self.cargo(&["pkgid", &format!("{}@{}", package.name, package.version)])?;
        let folder = Url::parse(id.trim().trim_start_matches("path+")).ok();
        let folder = folder.and_then(|it| it.to_file_path().ok());
        folder.ok_or(Error::OtherSource)
    }

    /// Puts a `manifest` and its `lock` file in place.
    pub fn replace(&self, manifest: &str, lock: &str) -> Result<()> {
        self.write("Cargo.toml", manifest)?;
        self.write("Cargo.lock", lock)
    }

    /// What the lock file said when it was found.
    pub fn first_resolution(&self) -> Option<Resolution> {
        self.lock.as_ref()?.parse().ok().map(Resolution)
    }

    /// Puts both files back as they were found.
    pub fn restore(&self) -> Result<()> {
        self.write("Cargo.toml", &self.manifest)?;
        let lock = self.root.join("Cargo.lock");
        match &self.lock {
            Some(text) => self.write("Cargo.lock", text),
            None if lock.exists() => at(&lock, fs::remove_file),
            None => Ok(()),
        }
    }

    /// Replaces a file atomically, if it differs.
    fn write(&self, name: &str, text: &str) -> Result<()> {
        at(&self.root.join(name), |path| {
            let path = match fs::canonicalize(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return fs::write(path, text),
                found => found?,
            };
            if fs::read(&path)? != text.as_bytes() {
                let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(&self.root))?;
                draft.write_all(text.as_bytes())?;
                draft
                    .as_file()
                    .set_permissions(fs::metadata(&path)?.permissions())?;
                draft.persist(path)?;
            }
            Ok(())
        })
    }
}

pub fn at<'a, T>(path: &'a Path, action: impl FnOnce(&'a Path) -> io::Result<T>) -> Result<T> {
    action(path).map_err(|cause| Error::File {
        path: path.to_owned(),
        cause,
    })
}

/// Runs Cargo in `folder`, so that the workspace's own toolchain and settings apply.
fn cargo(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new("cargo")
        .args(arguments)
        .current_dir(folder)
        .output();
    let output = output.map_err(Error::NoCargo)?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if !output.status.success() {
        return Err(Error::Cargo {
            command: arguments[0].into(),
            message: format!("{}({})", text(&output.stderr), output.status),
            code: output.status.code(),
        });
    }
    Ok(text(&output.stdout))
}
