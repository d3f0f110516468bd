//! The tests of the client, of `vortica-openvm` and of `vortica-pipeline`, in one binary because each links all of OpenVM.

mod aggregation;
mod algebra;
mod chain;
mod checkpoints;
mod comparison;
mod config;
mod cuts;
mod damage;
mod executing;
mod guests;
mod hints;
mod input;
mod keys;
mod layout;
mod output;
mod planning;
mod program;
mod quick;
mod random_cuts;
mod security;
mod traces;
mod words;
mod wrong_work;

use std::{fs, path::PathBuf};

use tempfile::TempDir;

/// A file with these contents, in a folder that lasts as long as the first value.
fn file(name: &str, contents: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, contents).unwrap();
    (folder, path)
}

/// `text` as Notepad saves it.
fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}
