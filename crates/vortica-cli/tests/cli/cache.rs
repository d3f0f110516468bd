//! Which entries of the cache on disk are trusted, and who can read them.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use elf::{ElfBytes, endian::AnyEndian};

use crate::sandbox::{Sandbox, assert_private, binary, succeed, tree};

/// Makes the app's key with this `executable`, and returns what that says on standard error.
fn keygen(sandbox: &Sandbox, executable: &Path) -> String {
    let mut command = sandbox.command_of(
        executable,
        "keygen guest.elf --config quick.toml --app-only",
    );
    succeed(command.env("VORTICA_CACHE_DIR", sandbox.path("cache"))).1
}

/// How many of the entries in `folder` are read or written during `action`. Either sets a file's time.
fn used_during(folder: &Path, action: impl FnOnce()) -> usize {
    for entry in tree(folder) {
        File::open(entry)
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap();
    }
    action();
    let is_used =
        |it: &PathBuf| it.metadata().unwrap().modified().unwrap() > SystemTime::UNIX_EPOCH;
    tree(folder).into_iter().filter(is_used).count()
}

#[test]
fn another_build_uses_none_of_this_ones_entries() {
    let sandbox = Sandbox::with("fibonacci");
    let mut bytes = fs::read(binary()).unwrap();
    let parsed = ElfBytes::<AnyEndian>::minimal_parse(&bytes).unwrap();
    let id = parsed
        .section_header_by_name(".note.gnu.build-id")
        .unwrap()
        .unwrap();
    bytes[(id.sh_offset + id.sh_size - 1) as usize] ^= 1;
    sandbox.write("bytes", bytes);
    let other = sandbox.install(&sandbox.path("bytes"), "other");

    let entries = || tree(&sandbox.path("cache/keys")).len();
    keygen(&sandbox, &binary());
    let own = entries();
    keygen(&sandbox, &binary());
    assert!(own > 0 && entries() == own);
    keygen(&sandbox, &other);
    assert_eq!(entries(), 2 * own);
}

#[test]
fn a_folder_that_others_can_write_is_neither_read_nor_written() {
    let sandbox = Sandbox::with("fibonacci");
    let keys = sandbox.path("cache/keys");
    keygen(&sandbox, &binary());
    for (folder, mode) in [("cache", 0o777), ("cache", 0o1777), ("cache/keys", 0o770)] {
        let set_mode =
            |mode| fs::set_permissions(sandbox.path(folder), Permissions::from_mode(mode));
        set_mode(mode).unwrap();
        let warn = || assert!(keygen(&sandbox, &binary()).contains("other users can write to"));
        assert_eq!(used_during(&keys, warn), 0);
        set_mode(0o755).unwrap();
        assert!(used_during(&keys, || assert_eq!(keygen(&sandbox, &binary()), "")) > 0);
    }
}

#[test]
fn a_package_brings_no_keys() {
    let sandbox = Sandbox::with("fibonacci");
    let installed = sandbox.install(&binary(), "bin/vortica");
    keygen(&sandbox, &installed);
    fs::create_dir(sandbox.path("share")).unwrap();
    fs::rename(sandbox.path("cache"), sandbox.path("share/vortica")).unwrap();
    let packaged = sandbox.path("share/vortica/keys");
    assert_eq!(
        used_during(&packaged, || _ = keygen(&sandbox, &installed)),
        0
    );
    assert_eq!(
        tree(&sandbox.path("cache/keys")).len(),
        tree(&packaged).len()
    );
}

#[test]
fn only_its_owner_can_read_a_cached_program() {
    let sandbox = Sandbox::with("fibonacci");
    // Only a large ELF is cached.
    sandbox.write(
        "guest.elf",
        [sandbox.read("guest.elf"), vec![0; 1 << 20]].concat(),
    );
    keygen(&sandbox, &binary());
    assert_private(&sandbox.path("cache/programs"));
    assert_private(&sandbox.path("cache"));
}
