//! `vortica doctor`.

use std::env;

use bytesize::ByteSize;
use serde::Serialize;
use vortica::device::{self, Info};

use crate::report::{Report, Table, path_text};

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Finding<T> {
    Found(T),
    /// Why, and how to get it.
    Missing(String),
}

impl<T> Finding<T> {
    fn new<U>(result: device::Result<U>, describe: impl FnOnce(U) -> T) -> Self {
        match result {
            Ok(found) => Self::Found(describe(found)),
            Err(error) => Self::Missing(error.to_string()),
        }
    }

    fn text(&self, describe: impl FnOnce(&T) -> String) -> String {
        match self {
            Self::Found(found) => describe(found),
            Self::Missing(reason) => format!("MISSING: {reason}"),
        }
    }
}

#[derive(Serialize)]
struct Card {
    name: String,
    architecture: String,
    memory_bytes: u64,
}

#[derive(Serialize)]
struct Nvrtc {
    version: String,
    path: String,
}

#[derive(Serialize)]
pub struct Diagnosis {
    gpu_usable: bool,
    driver: Finding<String>,
    cards: Finding<Vec<Card>>,
    nvrtc: Finding<Nvrtc>,
    cpp_compiler: Finding<String>,
    cache_dir: Finding<String>,
    /// The executable whose kernels make traces on the card, if a card can be used.
    gpu_traces: Finding<String>,
}

pub fn run() -> Diagnosis {
    let found = device::probe();
    let card = |Info {
                    name,
                    capability: (major, minor),
                    total_bytes,
                    ..
                }| Card {
        name,
        architecture: format!("sm_{major}{minor}"),
        memory_bytes: total_bytes,
    };
    let usable = found.cards.clone().and(found.nvrtc.clone());
    Diagnosis {
        gpu_usable: usable.is_ok(),
        gpu_traces: Finding::new(usable, |_| {
            path_text(&env::current_exe().unwrap_or_default())
        }),
        driver: Finding::new(found.driver, |version| version.to_string()),
        cards: Finding::new(found.cards, |cards| cards.into_iter().map(card).collect()),
        nvrtc: Finding::new(found.nvrtc, |nvrtc| Nvrtc {
            version: nvrtc.version.to_string(),
            path: path_text(&nvrtc.path),
        }),
        cpp_compiler: Finding::new(found.cpp_compiler, |version| version),
        cache_dir: Finding::new(found.cache_dir, |path| path_text(&path)),
    }
}

impl Report for Diagnosis {
    fn table(&self) -> Table {
        let mut table = Table::default();
        table.row(
            "driver",
            self.driver
                .text(|version| format!("supports CUDA {version}")),
        );
        match (&self.driver, &self.cards) {
            (Finding::Missing(_), _) => table.row("cards", "unknown without a driver"),
            (_, Finding::Missing(reason)) => table.row("cards", format!("MISSING: {reason}")),
            (_, Finding::Found(cards)) => {
                for (
                    index,
                    Card {
                        name,
                        architecture,
                        memory_bytes,
                    },
                ) in cards.iter().enumerate()
                {
                    let memory = ByteSize::b(*memory_bytes);
                    table.row(
                        format!("cuda:{index}"),
                        format!("{name}, {architecture}, {memory}"),
                    );
                }
            }
        }
        table.row(
            "NVRTC",
            self.nvrtc
                .text(|nvrtc| format!("{}, {}", nvrtc.version, nvrtc.path)),
        );
        table.row("emulator", self.cpp_compiler.text(String::clone));
        table.row("cache", self.cache_dir.text(String::clone));
        let auto = if self.gpu_usable {
            "proves on cuda:0"
        } else {
            "proves on the CPU until the driver, a card and NVRTC are all there"
        };
        table.row("--device auto", auto);
        table
    }
}
