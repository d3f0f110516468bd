//! A guest's input, in the forms that `cargo openvm` takes.

use std::{fs, path::Path};

use eyre::{Result, WrapErr, bail, ensure};
use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
use serde::Deserialize;

use crate::F;

#[derive(Deserialize)]
struct InputFile {
    input: Vec<String>,
}

/// The items of `--input`, then the bytes of `--input-file` as one more.
pub(crate) fn read(argument: Option<&str>, raw_file: Option<&Path>) -> Result<Vec<Vec<F>>> {
    let mut items = argument.map_or(Ok(Vec::new()), read_argument)?;
    if let Some(path) = raw_file {
        let bytes = fs::read(path).wrap_err_with(|| format!("cannot read {}", path.display()))?;
        items.push(bytes.into_iter().map(F::from_u8).collect());
    }
    Ok(items)
}

/// `argument` is the path of a JSON file with an `input` array of items, or else one item.
fn read_argument(argument: &str) -> Result<Vec<Vec<F>>> {
    if !Path::new(argument).is_file() {
        let item = item(argument).wrap_err("--input is neither a file nor one item in hex")?;
        return Ok(vec![item]);
    }
    let parse = || {
        let file: InputFile = serde_json::from_slice(&fs::read(argument)?)?;
        file.input
            .iter()
            .map(|text| item(text))
            .collect::<Result<_>>()
    };
    parse().wrap_err_with(|| format!("cannot read the input file {argument}"))
}

fn item(text: &str) -> Result<Vec<F>> {
    let text = text.trim().to_ascii_lowercase();
    match hex::decode(text.strip_prefix("0x").unwrap_or(&text))?.split_first() {
        Some((1, bytes)) => Ok(bytes.iter().copied().map(F::from_u8).collect()),
        Some((2, bytes)) => {
            let (words, rest) = bytes.as_chunks::<4>();
            ensure!(rest.is_empty(), "field elements take four bytes each");
            words
                .iter()
                .map(|&word| u32::from_le_bytes(word))
                .map(|value| {
                    ensure!(value < F::ORDER_U32, "{value} is not a field element");
                    Ok(F::from_u32(value))
                })
                .collect()
        }
        _ => bail!("an item starts with 01 for bytes, or 02 for field elements"),
    }
}
