//! A request for a proof, as clients give it and see it.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::{IntoParams, ToSchema};
use vortica_runtime::Counts;
use vortica_sdk::Proved;

use crate::{error::Error, input::RawInput};

/// Seconds since 1970, in UTC.
pub type Time = f64;

pub fn now() -> Time {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap_or_default().as_millis() as f64 / 1e3
}

/// `app` is one STARK for each segment, and `stark` one for the whole run. `root` is a STARK of that one for halo2, and `evm` a SNARK for the contract.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProofKind {
    App,
    #[default]
    Stark,
    Root,
    Evm,
}

impl From<ProofKind> for vortica_openvm::ProofKind {
    fn from(kind: ProofKind) -> Self {
        match kind {
            ProofKind::App => Self::App,
            ProofKind::Stark => Self::Stark,
            ProofKind::Root => Self::Root,
            ProofKind::Evm => Self::Evm,
        }
    }
}

/// `done`, `failed` and `cancelled` are final.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    #[default]
    Queued,
    Proving,
    Done,
    Failed,
    Cancelled,
}

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Proving)
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RequestOptions {
    /// `stark` by default.
    #[serde(default)]
    pub kind: ProofKind,
    /// Any text of up to 256 characters, such as the block's number.
    #[param(max_length = 256)]
    pub label: Option<String>,
    /// Higher ones start first, and equal ones in the order of their submission. 0 by default.
    #[serde(default)]
    pub priority: i32,
    /// The request fails unless it is done so long after its submission.
    #[param(exclusive_minimum = 0)]
    pub deadline_seconds: Option<f64>,
    /// A lower limit than the service's.
    #[param(minimum = 1)]
    pub max_instructions: Option<u64>,
}

pub struct Submission {
    pub program: String,
    pub options: RequestOptions,
    pub idempotency_key: Option<String>,
    pub input: RawInput,
}

/// A request for a proof. Times are seconds since 1970.
#[derive(Default, Serialize, ToSchema)]
pub struct Request {
    pub id: String,
    pub state: State,
    /// The program's id.
    pub program: String,
    pub kind: ProofKind,
    pub label: Option<String>,
    pub priority: i32,
    /// The limit that was given with it.
    pub max_instructions: Option<u64>,
    /// How often its proving has begun.
    pub attempts: u32,
    pub submitted_at: f64,
    pub deadline_at: Option<f64>,
    /// Of the latest attempt.
    pub started_at: Option<f64>,
    pub ended_at: Option<f64>,
    /// When it will be removed, with its proof.
    pub expires_at: Option<f64>,
    /// While it is being proved.
    pub progress: Option<Progress>,
    /// Once it has failed.
    pub error: Option<Error>,
    /// Once its guest has failed: the last 4 KiB that it has printed.
    pub prints: Option<String>,
    #[serde(flatten)]
    pub run: RunReport,
}

/// The proofs of a run's segments, and those over them.
#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct Progress {
    pub proofs_done: usize,
    /// A lower bound until the guest has exited.
    pub proofs_total: usize,
    pub guest_exited: bool,
}

impl From<Counts> for Progress {
    fn from(counts: Counts) -> Self {
        Self {
            proofs_done: counts.proved,
            proofs_total: counts.proofs,
            guest_exited: counts.complete,
        }
    }
}

/// What is known once a request is done. The fields mean what they do in `vortica prove --json`.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct RunReport {
    pub public_values: Option<String>,
    pub exe_commit: Option<String>,
    pub instructions: Option<u64>,
    pub segments: Option<usize>,
    pub cells: Option<u64>,
    pub run_seconds: Option<f64>,
    pub first_proof_seconds: Option<f64>,
}

impl RunReport {
    pub fn new<P>(proved: &Proved<P>) -> Self {
        let statement = &proved.statement;
        let stats = &proved.stats;
        Self {
            public_values: Some(format!("0x{}", hex::encode(&statement.public_values))),
            exe_commit: Some(statement.exe_commit.to_string()),
            instructions: Some(stats.instructions),
            segments: Some(stats.segments),
            cells: Some(stats.cells),
            run_seconds: Some(stats.time.as_secs_f64()),
            first_proof_seconds: stats.first_proof.map(|it| it.as_secs_f64()),
        }
    }
}

/// How a request ends.
pub enum Ending {
    /// The request is done, and these are the contents of its proof's file.
    Done(RunReport, Vec<u8>),
    /// The request has failed, and its guest has printed this last.
    Failed(Error, Option<String>),
    Cancelled,
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        Self::Failed(error, None)
    }
}

impl Ending {
    pub fn state(&self) -> State {
        match self {
            Self::Done(..) => State::Done,
            Self::Failed(..) => State::Failed,
            Self::Cancelled => State::Cancelled,
        }
    }
}
