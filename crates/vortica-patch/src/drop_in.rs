//! The drop-ins: those that this repository has, and copies of them that are fitted to another version of the backend.
//!
//! Cargo ignores a patch whose version does not fit, and Vortica's crates ask only for the versions that they are tested with.
//! So a fitted copy has manifests of its own, over the same sources.

use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use cargo_lock::Version;
use toml_edit::{DocumentMut, Item, TableLike, value};

use crate::{
    error::{Error, Result},
    resolution::{BACKEND_CRATES, Resolution},
    workspace::at,
};

/// Each published version of the backend, and the folder of its drop-in, from the newest.
const PUBLISHED: [(&str, &str); 2] = [("2.0.1", "compat"), ("2.0.0", "compat/2.0.0")];
/// The one whose manifest has no more than a fitted copy needs, and whose build script leaves out what 2.0.1 has added.
const PLAIN: &str = "compat/2.0.0";
const FITTED: &str = "compat/fitted";

pub struct DropIn {
    /// Its folder, from Vortica's.
    pub folder: PathBuf,
    pub is_fitted: bool,
}

/// The drop-ins that may serve the backend of `resolution`, the likeliest first.
pub fn candidates(resolution: &Resolution, checkout: &Path) -> Result<Vec<DropIn>> {
    let version = &resolution.backend()?.version;
    if let Some((_, folder)) = PUBLISHED.iter().find(|it| it.0 == version.to_string()) {
        return Ok(vec![DropIn {
            folder: folder.into(),
            is_fitted: false,
        }]);
    }
    if version.major != 2 || *version < Version::new(2, 0, 0) {
        return Err(Error::NotServed(resolution.describe()));
    }
    let root = Path::new(FITTED).join(version.to_string());
    let pin = |dependencies: &mut Item| pin_backend(dependencies, resolution, version);

    // Reached through this link, Vortica's crates inherit their dependencies from the manifest beside it.
    let mut workspace = read(&checkout.join("Cargo.toml"))?;
    pin(&mut workspace["workspace"]["dependencies"]);
    write(&checkout.join(&root), &workspace)?;
    at(&checkout.join(&root).join("crates"), |link| {
        match symlink("../../../crates", link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            other => other,
        }
    })?;

    let fit = |(like, original): (&str, &str)| {
        let mut manifest = read(&checkout.join(PLAIN).join("Cargo.toml"))?;
        if let Some(package) = manifest["package"].as_table_mut() {
            package.decor_mut().clear();
        }
        manifest["package"]["version"] = value(version.to_string());
        manifest["lib"]["path"] = value("../../../../src/lib.rs");
        if original == PLAIN {
            manifest["package"]["build"] = value("../../../../2.0.0/build.rs");
        }
        pin(&mut manifest["dependencies"]);
        let folder = root.join("like").join(like);
        write(&checkout.join(&folder), &manifest)?;
        Ok(DropIn {
            folder,
            is_fitted: true,
        })
    };
    PUBLISHED.into_iter().map(fit).collect()
}

/// Has `dependencies` ask for each of the backend's crates in the workspace's version of it, or else in the `usual` one.
fn pin_backend(dependencies: &mut Item, resolution: &Resolution, usual: &Version) {
    let entries = dependencies.as_table_like_mut().into_iter();
    for (name, entry) in entries.flat_map(TableLike::iter_mut) {
        if BACKEND_CRATES.contains(&name.get()) {
            let version = resolution.only(name.get()).map_or(usual, |it| &it.version);
            let requirement = if entry.is_str() {
                entry
            } else {
                &mut entry["version"]
            };
            *requirement = value(format!("={version}"));
        }
    }
}

fn read(path: &Path) -> Result<DocumentMut> {
    Ok(at(path, fs::read_to_string)?.parse()?)
}

/// A manifest that has not changed keeps its date, or Cargo would build everything again.
fn write(folder: &Path, manifest: &DocumentMut) -> Result<()> {
    let path = folder.join("Cargo.toml");
    let text = format!("# scripts/patch has written this file.\n{manifest}");
    if fs::read_to_string(&path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    at(folder, fs::create_dir_all)?;
    at(&path, |path| fs::write(path, text))
}
