//! Files that were cut short or altered. A panic or a failed allocation would end the test.

use std::{fs, path::Path};

use serde_json::Value;
use tempfile::TempDir;
use vortica_openvm::{AppProof, Error, KeyFile, KeyKind, Keys, OutputFile, Program, StarkProof};

use crate::{
    aggregation::{APP, BASELINE, PROVED, verify_stark},
    file,
    quick::{FIBONACCI, config, program, written},
    security::verify_app,
};

/// The start of a file has its counts and offsets, so every byte there is changed.
const HEADER: usize = 120;
/// The places that are changed in the rest.
const SAMPLES: usize = 60;

fn bytes_of(write: impl FnOnce(&OutputFile) -> Result<(), Error>) -> Vec<u8> {
    fs::read(written(TempDir::new().unwrap().path(), "file", write)).unwrap()
}

/// `whole` cut short, or with one byte made large, at many places.
fn damaged(whole: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let places = (0..HEADER).chain((HEADER..whole.len()).step_by(whole.len() / SAMPLES));
    let altered = places.flat_map(move |at| {
        [0x1f, 0xff].map(|mask| [&whole[..at], &[whole[at] ^ mask], &whole[at + 1..]].concat())
    });
    altered.chain((1..8).map(|eighths| whole[..whole.len() * eighths / 8].to_vec()))
}

/// How many of `files` are refused.
fn refusals<T>(
    files: impl Iterator<Item = Vec<u8>>,
    mut open: impl FnMut(&Path) -> Result<T, Error>,
) -> usize {
    files
        .filter(|bytes| open(&file("damaged", bytes).1).is_err())
        .count()
}

#[test]
fn a_damaged_program_is_read_or_refused() {
    let config = config();
    for whole in [
        FIBONACCI.to_vec(),
        bytes_of(|file| program(FIBONACCI).write(file)),
    ] {
        assert!(refusals(damaged(&whole), |path| Program::read(path, &config)) > 7);
    }
}

#[test]
fn an_elf_that_claims_most_of_memory_is_refused_before_it_is_loaded() {
    let mut elf = FIBONACCI.to_vec();
    // p_filesz and p_memsz of the first program header, which e_phoff locates.
    let at = u32::from_le_bytes(elf[28..32].try_into().unwrap()) as usize + 16;
    elf[at..at + 8].copy_from_slice([(400_u32 << 20).to_le_bytes(); 2].as_flattened());
    let error = Program::read(&file("guest.elf", elf).1, &config())
        .err()
        .unwrap();
    assert!(
        error.to_string().contains("above the limit of 64"),
        "{error}"
    );
}

#[test]
fn a_damaged_key_is_read_or_refused() {
    let keys = Keys::new(config());
    for &kind in KeyKind::APP {
        let whole = bytes_of(|file| keys.write(kind, file));
        assert!(refusals(damaged(&whole), |path| KeyFile::read(kind, path)) > 7);
    }
}

#[test]
fn a_damaged_app_proof_shows_nothing_new() {
    let keys = Keys::new(config());
    let program = program(FIBONACCI);
    let whole = bytes_of(|file| APP.proof.write(file));
    let refused = refusals(damaged(&whole), |path| {
        let statement = verify_app(&keys, &program, &AppProof::read(path)?)?;
        assert_eq!(statement, APP.statement);
        Ok(())
    });
    assert!(refused > 2 * SAMPLES);
}

#[test]
fn a_damaged_aggregated_proof_shows_nothing_new() {
    let keys = Keys::new(config());
    let run = &PROVED.0;
    let whole: Value = serde_json::from_slice(&bytes_of(|file| run.proof.write(file))).unwrap();
    for field in ["proof", "user_pvs_proof"] {
        let encoded = hex::decode(whole[field].as_str().unwrap()).unwrap();
        let files = damaged(&encoded).map(|bytes| {
            let mut json = whole.clone();
            json[field] = hex::encode(bytes).into();
            json.to_string().into_bytes()
        });
        let refused = refusals(files, |path| {
            assert_eq!(
                verify_stark(&keys, &BASELINE, &StarkProof::read(path)?)?,
                run.statement
            );
            Ok(())
        });
        assert!(refused > 2 * SAMPLES);
    }
}

/// Each number that could be a count is made two billion, and the proof ends soon after it with empty lists.
#[test]
fn no_count_in_an_aggregated_proof_is_believed() {
    let mut json: Value = serde_json::from_slice(&PROVED.0.proof.to_bytes().unwrap()).unwrap();
    let whole = hex::decode(json["proof"].as_str().unwrap()).unwrap();
    let is_count = |at: &usize| whole[*at] > 0 && whole[at + 1..at + 4] == [0; 3];
    let files = (0..whole.len() - 8).filter(is_count).map(|at| {
        let claim = [&whole[..at], &[0xff, 0xff, 0xff, 0x7f], &[0; 64][..]];
        json["proof"] = hex::encode(claim.concat()).into();
        json.to_string().into_bytes()
    });
    let files = Vec::from_iter(files);
    assert!(files.len() > 100);
    assert_eq!(
        files.len(),
        refusals(files.clone().into_iter(), StarkProof::read)
    );
}
