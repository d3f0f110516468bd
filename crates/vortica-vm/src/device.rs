//! Choosing between Vortica's devices and the stock CPU prover.

use std::{fmt, str::FromStr};

use vortica::DeviceChoice;

use crate::Error;

/// Where to prove.
#[derive(Clone, Debug, Default)]
pub enum DeviceRequest {
    /// On the first card if it is usable, and otherwise as [`Cpu`](Self::Cpu).
    #[default]
    Auto,
    /// With the stock `openvm-cpu-backend`.
    Cpu,
    /// On this device of Vortica's or not at all.
    Exactly(DeviceChoice),
}

impl DeviceRequest {
    /// The same request for work that the CPU prover cannot do.
    pub fn without_fallback(self) -> Self {
        match self {
            Self::Auto => Self::Exactly(DeviceChoice::Cuda(0)),
            other => other,
        }
    }
}

/// The name that it is parsed from.
impl fmt::Display for DeviceRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Exactly(choice) => choice.fmt(f),
        }
    }
}

impl FromStr for DeviceRequest {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.trim().to_ascii_lowercase().as_str() {
            "" | "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            other => other
                .parse()
                .map(Self::Exactly)
                .map_err(|_| Error::UnknownDevice),
        }
    }
}

/// The answer to a [`DeviceRequest`].
#[derive(Clone, Debug)]
pub struct DeviceUsed {
    /// `cuda:N`, `emulated` or `cpu`.
    pub id: String,
    /// The model of the card, or what stands in for one.
    pub name: String,
    /// Why `auto` passed over the GPU, if it did.
    pub fallback_reason: Option<String>,
}
