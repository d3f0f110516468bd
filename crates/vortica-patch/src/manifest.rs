//! Adding lines to a `Cargo.toml`, and taking them out again. Every other byte stays as it is.

use std::ops::Range;

use toml_edit::{ImDocument, InlineTable, Item, Key, Table};

use crate::{
    error::{Error, Result},
    resolution::PROVER,
};

pub const CRATES_IO: &str = "crates-io";
const CRATES_IO_INDEX: &str = "https://github.com/rust-lang/crates.io-index";

/// The end of each line that was added, and the start of each that was put out of use. Patched workspaces
/// keep these, so they must not change.
const ADDED: &str = " # added by Vortica";
const REPLACED: &str = "# replaced by Vortica: ";

/// A line of the table `[patch.SOURCE]`.
#[derive(Clone)]
pub struct Entry {
    pub source: String,
    pub package: &'static str,
    pub target: InlineTable,
}

/// A manifest whose last line is ended too.
struct Lines {
    text: String,
    end: &'static str,
    had_last_end: bool,
}

/// Adds `entries`. An entry that the manifest has already stays, unless it is for the prover: wherever that
/// was sent, it now goes to the drop-in.
pub fn with_patch(manifest: &str, entries: &[Entry]) -> Result<String> {
    let mut lines = Lines::new(manifest);
    let sources = lines.remove_provers()?;
    let drop_in = entries.iter().find(|it| it.package == PROVER);
    let replacements: Vec<_> = drop_in
        .iter()
        .flat_map(|it| {
            sources.iter().map(|source| Entry {
                source: source.clone(),
                package: PROVER,
                target: it.target.clone(),
            })
        })
        .collect();
    for entry in entries.iter().chain(&replacements) {
        lines.add(entry)?;
    }
    Ok(lines.finish())
}

/// The manifest as it was before [`with_patch`], with whatever its owner has changed since.
pub fn without_patch(manifest: &str) -> Result<String> {
    let mut lines = Lines::new(manifest);
    let is_added = |line: &str| line.trim_end().ends_with(ADDED);
    let kept = lines
        .text
        .split_inclusive('\n')
        .filter(|line| !is_added(line) || line.trim_start().starts_with('['))
        .map(|line| line.strip_prefix(REPLACED).unwrap_or(line));
    lines.text = kept.collect();

    let document = ImDocument::parse(lines.text.clone())?;
    let mut headers: Vec<_> = patch_tables(&document)
        .filter_map(|(_, table)| Some((lines.header(table)?, table.is_empty())))
        .collect();
    headers.sort_by_key(|(header, _)| header.start);
    for (header, is_empty) in headers.into_iter().rev() {
        let line = lines.text[header.clone()].to_owned();
        if is_added(&line) && is_empty {
            let has_gap = lines.text[..header.start].ends_with(&format!("\n{}", lines.end));
            let gap = if has_gap { lines.end.len() } else { 0 };
            lines.text.replace_range(header.start - gap..header.end, "");
        } else {
            lines.text.replace_range(header, &line.replace(ADDED, ""));
        }
    }
    Ok(lines.finish())
}

impl Lines {
    fn new(text: &str) -> Self {
        let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let had_last_end = text.ends_with('\n');
        Self {
            text: format!("{text}{}", if had_last_end { "" } else { end }),
            end,
            had_last_end,
        }
    }

    fn finish(mut self) -> String {
        if !self.had_last_end && self.text.ends_with(self.end) {
            self.text.truncate(self.text.len() - self.end.len());
        }
        self.text
    }

    /// The whole lines that `bytes` lie in.
    fn around(&self, bytes: Range<usize>) -> Range<usize> {
        let start = self.text[..bytes.start].rfind('\n').map_or(0, |at| at + 1);
        let rest = &self.text[bytes.end..];
        start..bytes.end + rest.find('\n').map_or(rest.len(), |at| at + 1)
    }

    /// The line of a table's header, if it has one.
    fn header(&self, table: &Table) -> Option<Range<usize>> {
        let start = table
            .span()
            .filter(|_| !table.is_implicit() && !table.is_dotted())?
            .start;
        Some(self.around(start..start))
    }

    /// Turns the entries for the prover into comments, and returns their sources.
    fn remove_provers(&mut self) -> Result<Vec<String>> {
        let document = ImDocument::parse(self.text.clone())?;
        let mut sources = Vec::new();
        let mut spans = Vec::new();
        for (source, table) in patch_tables(&document) {
            for (_, item) in table.iter().filter(|&(key, it)| package(key, it) == PROVER) {
                sources.push(source.to_owned());
                spans
                    .push(self.around(item.span().ok_or_else(|| Error::NotATable(source.into()))?));
            }
        }
        spans.sort_by_key(|it| it.start);
        for span in spans.into_iter().rev() {
            let lines = self.text[span.clone()].split_inclusive('\n');
            let comments: String = lines.flat_map(|line| [REPLACED, line]).collect();
            self.text.replace_range(span, &comments);
        }
        Ok(sources)
    }

    fn add(&mut self, entry: &Entry) -> Result<()> {
        let Entry {
            source,
            package: name,
            target,
        } = entry;
        let document = ImDocument::parse(self.text.clone())?;
        let end = self.end;
        let line = format!("{name} = {target}{ADDED}{end}");
        let found = patch_tables(&document).find(|(it, _)| canonical(it) == canonical(source));
        if found.is_some_and(|(_, table)| table.iter().any(|(key, it)| package(key, it) == *name)) {
            return Ok(());
        }
        match found.and_then(|(_, table)| self.header(table).and(table.span())) {
            Some(table) => self.text.insert_str(self.around(table).end, &line),
            None => {
                let key = Key::new(found.map_or(source.as_str(), |(spelled, _)| spelled));
                self.text += &format!("{end}[patch.{key}]{ADDED}{end}{line}");
            }
        }
        ImDocument::parse(&self.text).map_err(|_| Error::NotATable(source.clone()))?;
        Ok(())
    }
}

fn patch_tables(document: &ImDocument<String>) -> impl Iterator<Item = (&str, &Table)> {
    let sources = document.get("patch").and_then(Item::as_table);
    sources
        .into_iter()
        .flatten()
        .filter_map(|(source, it)| Some((source, it.as_table()?)))
}

/// The package that a dependency under this `key` names.
fn package<'a>(key: &'a str, dependency: &'a Item) -> &'a str {
    dependency
        .get("package")
        .and_then(Item::as_str)
        .unwrap_or(key)
}

/// One spelling of each source, as Cargo compares them.
fn canonical(source: &str) -> String {
    let url = if source == CRATES_IO {
        CRATES_IO_INDEX
    } else {
        source
    };
    url.trim_end_matches('/')
        .trim_end_matches(".git")
        .to_lowercase()
}
