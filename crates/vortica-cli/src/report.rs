//! Results, as a table for people and as JSON for scripts.

use std::{fmt, path::Path};

use serde::Serialize;
use vortica_openvm::{Config, Statement};
use vortica_runtime::WorkerInfo;

/// The result of a command. Its JSON form is its serialisation.
pub trait Report: Serialize {
    fn table(&self) -> Table;
}

/// Labelled values, in two columns.
#[derive(Default)]
pub struct Table(Vec<(String, String)>);

impl Table {
    pub fn row(&mut self, label: impl Into<String>, value: impl fmt::Display) {
        self.0.push((label.into(), value.to_string()));
    }

    pub fn gap(&mut self) {
        self.row("", "");
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self
            .0
            .iter()
            .map(|(label, _)| label.len())
            .max()
            .unwrap_or(0);
        self.0.iter().try_for_each(|(label, value)| {
            writeln!(f, "{}", format!("{label:width$}  {value}").trim_end())
        })
    }
}

/// A path as text. JSON cannot hold one that is not Unicode.
pub fn path_text(path: &Path) -> String {
    path.display().to_string()
}

pub fn hex_text(bytes: &[u8]) -> String {
    format!("0x{}", hex::encode(bytes))
}

#[derive(Serialize)]
pub struct DeviceReport {
    device: String,
    device_name: String,
}

impl DeviceReport {
    /// Several devices have commas between them.
    pub fn new(workers: &[WorkerInfo]) -> Self {
        Self {
            device: Vec::from_iter(workers.iter().map(|it| it.device.to_string())).join(","),
            device_name: Vec::from_iter(workers.iter().map(|it| &*it.model)).join(", "),
        }
    }

    pub fn add_to(&self, table: &mut Table) {
        table.row(
            "device",
            format_args!("{} ({})", self.device, self.device_name),
        );
    }
}

#[derive(Serialize)]
pub struct ConfigReport {
    config: Option<String>,
    log_stacked_height: usize,
    standard_params: bool,
}

impl ConfigReport {
    pub fn new(config: &Config) -> Self {
        Self {
            config: config.path().map(path_text),
            log_stacked_height: config.params().log_stacked_height(),
            standard_params: config.has_standard_params(),
        }
    }

    pub fn add_to(&self, table: &mut Table) {
        table.row(
            "config",
            self.config
                .as_deref()
                .unwrap_or("RV32IM with input and output"),
        );
        let whose = if self.standard_params {
            "OpenVM's"
        } else {
            "not OpenVM's"
        };
        let height = self.log_stacked_height;
        table.row(
            "parameters",
            format_args!("{whose}; stacked height 2^{height}"),
        );
    }
}

#[derive(Serialize)]
pub struct StatementReport {
    exe_commit: String,
    public_values: String,
    security_bits: u32,
}

impl StatementReport {
    pub fn new(statement: &Statement) -> Self {
        Self {
            exe_commit: statement.exe_commit.to_string(),
            public_values: hex_text(&statement.public_values),
            security_bits: statement.security_bits,
        }
    }

    pub fn add_to(&self, table: &mut Table) {
        table.row("exe commit", &self.exe_commit);
        table.row("public values", &self.public_values);
        table.row("security", format_args!("{} bits", self.security_bits));
    }
}
