//! What a worker proves on, and what it says of itself.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Need, Threads};

const NAMES: &str = "expected auto, cuda, cuda:N, cpu or emulated";

/// A device, spelled `cuda:N`, `emulated` or `cpu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Device {
    /// The CUDA card of this number.
    Cuda(u32),
    /// Our kernels on the CPU, for tests.
    Emulated,
    /// OpenVM's CPU chips and its stock prover.
    Cpu,
}

impl Device {
    /// The card that `auto` tries.
    pub const FIRST_CARD: Self = Self::Cuda(0);

    /// Parses a device, or gives `None` for `auto` and for an empty name.
    pub fn parse_or_auto(name: &str) -> Result<Option<Self>, &'static str> {
        match &*name.trim().to_ascii_lowercase() {
            "" | "auto" => Ok(None),
            other => other.parse().map(Some),
        }
    }
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let card = || name.strip_prefix("cuda:")?.parse().ok();
        match name {
            "cuda" => Ok(Self::FIRST_CARD),
            "emulated" => Ok(Self::Emulated),
            "cpu" => Ok(Self::Cpu),
            _ => card().map(Self::Cuda).ok_or(NAMES),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(card) => write!(f, "cuda:{card}"),
            Self::Emulated => f.write_str("emulated"),
            Self::Cpu => f.write_str("cpu"),
        }
    }
}

/// A worker, as coordinators and operators see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerInfo {
    /// What it proves on.
    pub device: Device,
    /// The model of the card, or what stands in for one.
    pub model: String,
    /// The needs of the jobs that it takes.
    pub takes: Vec<Need>,
    /// The limit on a segment's memory that suits the device, in bytes.
    pub segment_bytes: u64,
    /// The threads of its pool.
    pub threads: Threads,
}
