//! The guest's input, in the forms that `cargo openvm` takes.

use std::{ffi::OsStr, io, path::Path, sync::Arc};

use openvm_sdk::StdIn;
use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
use serde::{Deserialize, de::IgnoredAny};
use vortica_failure::settings::{INPUT, INPUT_FILE};

use crate::{
    Children, Error, F,
    files::{FileKind, GIB, as_text, bad_file, read, read_from, read_or_empty},
};

/// The items that the guest reads, one after the other, and the proofs that it verifies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Input {
    items: Arc<Vec<Vec<F>>>,
    children: Arc<Children>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with an `input` array")]
struct InputFile<T> {
    input: Vec<T>,
}

/// Any text in hex. It has no size, so a list of millions takes no memory.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct AnyHex;

impl TryFrom<String> for AnyHex {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        digits(&text).map(|_| Self)
    }
}

impl Input {
    /// Appends what one argument gives: an item in hex, or the items of a JSON file.
    ///
    /// An item is `01` followed by bytes, or `02` followed by field elements of four bytes each,
    /// little-endian, which must all be bytes. The file is `{"input": [item, ...]}`.
    pub fn push(&mut self, argument: &OsStr) -> Result<(), Error> {
        let text = argument.to_string_lossy();
        match parse_item(&text) {
            Ok(item) => self.extend([item]),
            Err(_) if Path::new(argument).exists() || text.contains(['/', '.']) => {
                let path = Path::new(argument);
                let bytes = read(path, GIB)?;
                self.push_json(&bytes, path).map_err(|error| match error {
                    Error::BadFile { path, problem } if !as_text(&bytes).contains("\"input") => {
                        bad_file(&path, format!("{problem}; {INPUT} takes a JSON file, so to give the guest this file's own bytes, pass {INPUT_FILE}"))
                    }
                    other => other,
                })
            }
            Err(problem) => Err(Error::BadInput(problem)),
        }
    }

    /// Appends the items in the `bytes` of a JSON file, which errors call `path`.
    pub fn push_json(&mut self, bytes: &[u8], path: &Path) -> Result<(), Error> {
        self.push_json_if(bytes, path, |_| Ok(()))
    }

    /// The same, unless `admit` refuses, given the number of the items. They have taken no memory by then.
    pub fn push_json_if<E: From<Error>>(
        &mut self,
        bytes: &[u8],
        path: &Path,
        admit: impl FnOnce(usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let text = as_text(bytes);
        let refuse = |error| {
            let problem = format!(r#"not JSON of the form {{"input": ["0x01..."]}}: {error}"#);
            FileKind::Input.refuse(bytes, path, problem)
        };
        // The first pass also refuses a damaged file before its items take any memory.
        let counted: InputFile<IgnoredAny> = serde_json::from_str(&text).map_err(refuse)?;
        admit(counted.input.len())?;
        let file: InputFile<String> = serde_json::from_str(&text).map_err(refuse)?;
        Ok(self.extend(parse_items(&file.input, path)?)?)
    }

    /// Appends `items`, unless an element is no byte. A guest would read only the low byte of that.
    fn extend(&mut self, items: impl IntoIterator<Item = Vec<F>>) -> Result<(), Error> {
        let items = Vec::from_iter(items);
        for (elements, item) in items.iter().zip(self.items.len() + 1..) {
            let mut values = elements.iter().map(F::as_canonical_u32).zip(1..);
            if let Some((value, place)) = values.find(|&(value, _)| value > u8::MAX.into()) {
                return Err(Error::InputNotBytes { item, place, value });
            }
        }
        Arc::make_mut(&mut self.items).extend(items);
        Ok(())
    }

    /// Appends `bytes` as one item.
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        Arc::make_mut(&mut self.items).push(elements(bytes));
    }

    /// Appends the bytes of a file as one item. `-` is standard input.
    pub fn push_file(&mut self, path: &Path) -> Result<(), Error> {
        if path == Path::new("-") {
            self.push_bytes(&read_from(io::stdin(), Path::new("standard input"), GIB)?);
            return Ok(());
        }
        let bytes = read_or_empty(path, GIB)?;
        if Self::is_json_form(&bytes) {
            let problem = format!(
                "it is an input in OpenVM's JSON form, and {INPUT_FILE} would give the guest its text; pass it to \
                 {INPUT} for its items, or pipe it to `{INPUT_FILE} -` for its text"
            );
            return Err(bad_file(path, problem));
        }
        self.push_bytes(&bytes);
        Ok(())
    }

    /// Whether `bytes` are a JSON file of items in hex, which is hardly meant as the bytes of one item.
    pub fn is_json_form(bytes: &[u8]) -> bool {
        text_start(bytes).starts_with('{')
            && serde_json::from_str::<InputFile<AnyHex>>(&as_text(bytes)).is_ok()
    }

    /// Whether `bytes` spell one item as [`push`](Self::push) takes it, with `0x` in front.
    pub fn is_hex_form(bytes: &[u8]) -> bool {
        text_start(bytes).starts_with("0x") && parse_item(&as_text(bytes)).is_ok()
    }

    /// Gives the guest these `children`. An item is appended for each, with its input commit as `openvm::io::read`
    /// takes an array: a word for each byte.
    pub fn add_children(&mut self, children: Children) {
        for call in children.calls() {
            let commit: &[u8] = bytemuck::cast_slice(&call.input_commit);
            let words = Vec::from_iter(commit.iter().map(|&byte| u32::from(byte).to_le_bytes()));
            self.push_bytes(words.as_flattened());
        }
        self.children = Arc::new(children);
    }

    /// An input without items, for another process that is about to receive all of them.
    pub fn of_children(children: Children) -> Self {
        Self {
            children: Arc::new(children),
            ..Self::default()
        }
    }

    /// The proofs that the guest verifies.
    pub fn children(&self) -> &Children {
        &self.children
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
        let mut own = Self::default();
        own.extend(input.buffer)?;
        Ok(own)
    }
}

/// The first characters of `bytes` after any white space, which spare decoding a large binary input as text.
fn text_start(bytes: &[u8]) -> String {
    as_text(&bytes[..bytes.len().min(4096)])
        .trim_start()
        .to_lowercase()
}

fn parse_items(texts: &[String], path: &Path) -> Result<Vec<Vec<F>>, Error> {
    let items = texts.iter().zip(1..).map(|(text, number)| {
        parse_item(text).map_err(|problem| bad_file(path, format!("item {number} {problem}")))
    });
    items.collect()
}

/// The error is a predicate, for the caller to give a subject.
fn parse_item(text: &str) -> Result<Vec<F>, String> {
    let bytes = hex::decode(digits(text)?).map_err(|_| "has an odd number of hex digits")?;
    decode_item(&bytes)
}

/// The hex digits of `text`, without the `0x` that they may follow.
fn digits(text: &str) -> Result<&str, String> {
    let text = text.trim();
    let digits = text
        .strip_prefix("0x")
        .or(text.strip_prefix("0X"))
        .unwrap_or(text);
    match digits.chars().find(|c| !c.is_ascii_hexdigit()) {
        Some(other) => Err(format!("has {other:?}, which is not a hex digit")),
        None => Ok(digits),
    }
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
