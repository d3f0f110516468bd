//! What the operator decides.

use std::{path::PathBuf, time::Duration};

use sha2::{Digest, Sha256};
use vortica_openvm::{evm::EvmWorker, files::as_text};

use crate::StartError;

/// The service's folder, access and limits. Sizes are in bytes.
pub struct Settings {
    /// Where programs, requests and proofs are stored.
    pub data_dir: PathBuf,
    /// What clients must show.
    pub token: Option<Token>,
    /// The most bytes in an HTTP request's body.
    pub max_body: u64,
    /// Requests that have not ended.
    pub max_queue: u64,
    /// Programs that are registered.
    pub max_programs: usize,
    /// The most instructions in one run.
    pub max_instructions: u64,
    /// What this process may hold. By default it follows from the host.
    pub max_memory: Option<u64>,
    /// New work is refused if it would leave less, so that accepted work can still be stored.
    pub min_free_disk: u64,
    /// How long a request is kept once it has ended.
    pub keep_results: Duration,
    /// Cuts as OpenVM does, in place of cutting by cost.
    pub segment_max_memory: Option<u64>,
    /// A program whose keys give fewer bits of security is refused.
    pub min_security_bits: u32,
    /// What verifies EVM proofs. Without it, none is made.
    pub evm: Option<EvmWorker>,
}

impl Settings {
    pub(crate) fn memory(&self) -> u64 {
        const GIB: u64 = 1 << 30;
        let quarter = || (vortica_runtime::host_memory().unwrap_or(0) / 4).clamp(2 * GIB, 16 * GIB);
        self.max_memory.unwrap_or_else(quarter)
    }
}

/// A bearer token. Only its hash is kept, so it cannot be logged, and the time of a comparison tells nothing.
pub struct Token([u8; 32]);

impl Token {
    /// Reads the `bytes` of a file or a variable as text, and ignores white space around that.
    pub fn new(bytes: &[u8]) -> Result<Self, StartError> {
        let text = as_text(bytes);
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|it| it.is_ascii_graphic()) {
            return Err(StartError::BadToken);
        }
        Ok(Self(Sha256::digest(text).into()))
    }

    pub(crate) fn matches(&self, shown: &str) -> bool {
        self.0 == <[u8; 32]>::from(Sha256::digest(shown))
    }
}
