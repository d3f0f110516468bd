use std::{fs, io, os::unix::fs::symlink};

use vortica_openvm::OutputFile;

use crate::file;

#[test]
fn a_write_that_fails_half_way_leaves_the_old_file_and_no_other() {
    let (folder, path) = file("old.proof", "old");
    let result = OutputFile::new(&path, &[]).unwrap().write(|out| {
        out.write_all(&[7; 100_000])?;
        Err(io::ErrorKind::StorageFull.into())
    });
    assert!(result.unwrap_err().to_string().contains("old.proof"));
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_link_is_followed_and_not_replaced() {
    let (folder, path) = file("old.proof", "old");
    let link = folder.path().join("link");
    symlink(&path, &link).unwrap();
    OutputFile::new(&link, &[])
        .unwrap()
        .write(|out| out.write_all(b"new"))
        .unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"new");
    assert!(link.is_symlink());
}
