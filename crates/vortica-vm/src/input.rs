//! The guest's input, in the forms that `cargo openvm` takes.

use std::{ffi::OsStr, io, iter::once, path::Path, sync::Arc};

use openvm_sdk::StdIn;
use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
use serde::Deserialize;
use vortica_runtime::{Cause, Payload};

use crate::{
    Error, F,
    files::{GIB, as_text, bad_file, read, read_from, read_or_empty},
    wire,
};

/// The items that the guest reads, one after the other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Input {
    items: Arc<Vec<Vec<F>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with an `input` array")]
struct InputFile {
    input: Vec<String>,
}

impl Input {
    /// Appends what one `--input` argument gives: an item in hex, or the items of a JSON file.
    ///
    /// An item is `01` followed by bytes, or `02` followed by field elements of four bytes each,
    /// little-endian. The file is `{"input": [item, ...]}`.
    pub fn push(&mut self, argument: &OsStr) -> Result<(), Error> {
        let text = argument.to_string_lossy();
        match parse_item(&text) {
            Ok(item) => Arc::make_mut(&mut self.items).push(item),
            Err(_) if Path::new(argument).exists() || text.contains(['/', '.']) => {
                let path = Path::new(argument);
                let bytes = read(path, GIB)?;
                let is_raw = !as_text(&bytes, path)
                    .is_ok_and(|it| it.trim_start().starts_with('{') && it.contains("\"input"));
                self.push_json(&bytes, path).map_err(|error| match error {
                    Error::BadFile { path, problem } if is_raw => {
                        bad_file(&path, format!("{problem}; --input takes a JSON file, so to give the guest this file's own bytes, pass --input-file"))
                    }
                    other => other,
                })?;
            }
            Err(problem) => return Err(Error::BadInput(problem)),
        }
        Ok(())
    }

    /// Appends the items in the `bytes` of a JSON file, which errors call `path`.
    #[doc(hidden)]
    pub fn push_json(&mut self, bytes: &[u8], path: &Path) -> Result<(), Error> {
        let items = parse_items(as_text(bytes, path)?, path)?;
        Arc::make_mut(&mut self.items).extend(items);
        Ok(())
    }

    /// Appends `bytes` as one item.
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        Arc::make_mut(&mut self.items).push(elements(bytes));
    }

    /// Appends the bytes of a file as one item, as `--input-file` does. `-` is standard input.
    pub fn push_file(&mut self, path: &Path) -> Result<(), Error> {
        let bytes = match path == Path::new("-") {
            true => read_from(io::stdin(), Path::new("standard input"), GIB)?,
            false => read_or_empty(path, GIB)?,
        };
        self.push_bytes(&bytes);
        Ok(())
    }

    /// Says which element first exceeds a byte, if any does. A guest reads only the low byte of each.
    pub fn warning(&self) -> Option<String> {
        self.items.iter().zip(1..).find_map(|(item, number)| {
            let mut values = item.iter().map(F::as_canonical_u32).zip(1..);
            let (value, place) = values.find(|&(value, _)| value > u8::MAX.into())?;
            Some(format!(
                "element {place} of item {number} of the input is {value:#x}, and the guest reads only its low byte, \
                 {:#04x}; spell the item as 01 and its bytes",
                value as u8
            ))
        })
    }

    /// The items, with each byte as one field element.
    pub fn items(&self) -> &[Vec<F>] {
        &self.items
    }
}

impl TryFrom<StdIn> for Input {
    type Error = Error;

    fn try_from(input: StdIn) -> Result<Self, Error> {
        if !input.deferrals.is_empty() {
            return Err(Error::Deferrals);
        }
        let input = Self {
            items: Arc::new(input.buffer.into()),
        };
        input.warning().inspect(|it| tracing::warn!("{it}"));
        Ok(input)
    }
}

/// A frame for each item, in the form that `--input` spells in hex.
impl Payload for Input {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Cause> {
        for item in self.items() {
            let words = || item.iter().map(F::as_canonical_u32);
            let bytes: Vec<u8> = match words().all(|word| word <= u8::MAX.into()) {
                true => once(1).chain(words().map(|word| word as u8)).collect(),
                false => once(2).chain(words().flat_map(u32::to_le_bytes)).collect(),
            };
            wire::push_frame(out, &bytes);
        }
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let items = wire::frames(bytes)?.into_iter().map(decode_item);
        let items = Arc::new(items.collect::<Result<_, _>>()?);
        Ok(Self { items })
    }
}

fn parse_items(text: &str, path: &Path) -> Result<Vec<Vec<F>>, Error> {
    let file: InputFile = serde_json::from_str(text).map_err(|error| {
        bad_file(
            path,
            format!(r#"not JSON of the form {{"input": ["0x01..."]}}: {error}"#),
        )
    })?;
    let items = file.input.iter().zip(1..).map(|(text, number)| {
        parse_item(text).map_err(|problem| bad_file(path, format!("item {number} {problem}")))
    });
    items.collect()
}

/// The error is a predicate, for the caller to give a subject.
fn parse_item(text: &str) -> Result<Vec<F>, String> {
    let text = text.trim();
    let digits = text
        .strip_prefix("0x")
        .or(text.strip_prefix("0X"))
        .unwrap_or(text);
    if let Some(other) = digits.chars().find(|c| !c.is_ascii_hexdigit()) {
        return Err(format!("has {other:?}, which is not a hex digit"));
    }
    let bytes = hex::decode(digits).map_err(|_| "has an odd number of hex digits")?;
    decode_item(&bytes)
}

fn elements(bytes: &[u8]) -> Vec<F> {
    bytes.iter().copied().map(F::from_u8).collect()
}

fn decode_item(bytes: &[u8]) -> Result<Vec<F>, String> {
    match bytes.split_first() {
        Some((1, bytes)) => Ok(elements(bytes)),
        Some((2, bytes)) => match bytes.as_chunks() {
            (words, []) => words
                .iter()
                .map(|&word| element(u32::from_le_bytes(word)))
                .collect(),
            _ => Err("starts with 02, so it must go on with four bytes for each element".into()),
        },
        _ => Err("must start with 01 (bytes follow) or 02 (field elements follow)".into()),
    }
}

fn element(value: u32) -> Result<F, String> {
    if value >= F::ORDER_U32 {
        return Err(format!(
            "has the element {value}; the field ends at {}",
            F::ORDER_U32 - 1
        ));
    }
    Ok(F::from_u32(value))
}
