//! What `vortica-bench` measured: its JSON form, its tables and its chart.

mod chart;
mod table;
#[cfg(test)]
mod tests;
mod timeline;

pub use chart::chart;
use eyre::{Result, ensure};
use serde::{Deserialize, Serialize};
pub use table::tables;
pub use timeline::timeline;

/// The version of the JSON form.
pub const VERSION: u32 = 1;

/// The stages of a proof, in the order of [`Measurement::stage_ms`].
pub const STAGES: [&str; 6] = [
    "Commit",
    "GKR",
    "Round 0",
    "Later rounds",
    "Reduction",
    "WHIR",
];

/// The best rate of Poseidon2 permutations that a probe reached on an H100, for each millisecond.
const PERMUTATIONS_PER_MS: f64 = 4.9e6;

/// One run of the benchmark.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// [`VERSION`].
    pub version: u32,
    /// The program.
    pub name: String,
    /// The card.
    pub device: String,
    /// How it was measured.
    pub settings: Settings,
    /// How many segments the program has.
    pub total_segments: usize,
    /// The segments that were measured, from the first.
    pub segments: Vec<Segment>,
    /// From opening the device and loading the key to the end of Vortica's first proof.
    pub first_proof_seconds: Option<f64>,
    /// Why the run stopped early, or why a proof does not count.
    pub failure: Option<String>,
}

/// The choices that change a time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The logarithm of the stacked height.
    pub log_stacked_height: usize,
    /// Timed proofs of each segment by each prover.
    pub runs: usize,
    /// Whether both provers kept the codeword between commitment and WHIR.
    pub keep_codeword: bool,
    /// Vortica's use of generated kernels: `background`, `never` or `blocking`.
    pub generated: String,
    /// Whether the kernel cache started empty.
    pub cold: bool,
    /// The bytes that segments were cut to fit, if not OpenVM's default.
    pub segment_max_memory: Option<u64>,
}

/// One set of traces, proved by both.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    /// Cells of the common and cached traces.
    pub cells: u64,
    /// Rows times interactions.
    pub fractions: u64,
    /// Poseidon2 permutations in the Merkle trees that a proof builds.
    pub permutations: u64,
    /// OpenVM's estimate of the device memory for these traces.
    pub estimate_bytes: u64,
    /// `openvm-cuda-backend`, unless it was left out or failed.
    pub incumbent: Option<Measurement>,
    /// Vortica, unless it failed.
    pub vortica: Option<Measurement>,
}

/// One prover's figures. Each time is the median of the runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The span of each of the [`STAGES`].
    pub stage_ms: [f64; STAGES.len()],
    /// The wall clock around `prove`.
    pub prove_ms: f64,
    /// The most device memory in use: traces, key, cached commitments and working memory.
    pub peak_bytes: u64,
    /// Whether the stock verifier accepted every proof.
    pub verified: bool,
}

impl Measurement {
    fn then(self, next: Self) -> Self {
        Self {
            stage_ms: std::array::from_fn(|stage| self.stage_ms[stage] + next.stage_ms[stage]),
            prove_ms: self.prove_ms + next.prove_ms,
            peak_bytes: self.peak_bytes.max(next.peak_bytes),
            verified: self.verified && next.verified,
        }
    }
}

impl Report {
    /// Parses the JSON form.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let Header { version } = serde_json::from_slice(json)?;
        ensure!(
            version == VERSION,
            "it has version {version}, and this tool reads {VERSION}"
        );
        Ok(serde_json::from_slice(json)?)
    }

    /// One prover over all measured segments, if it proved each.
    fn total(&self, of: impl Fn(&Segment) -> Option<Measurement>) -> Option<Measurement> {
        let all: Vec<_> = self.segments.iter().map(of).collect::<Option<_>>()?;
        all.into_iter().reduce(Measurement::then)
    }

    fn incumbent(&self) -> Option<Measurement> {
        self.total(|segment| segment.incumbent)
    }

    fn vortica(&self) -> Option<Measurement> {
        self.total(|segment| segment.vortica)
    }

    /// The incumbent's totals and Vortica's, if nothing failed and every proof verified.
    fn both(&self) -> Option<[Measurement; 2]> {
        let both = [self.incumbent()?, self.vortica()?];
        (self.failure.is_none() && both.iter().all(|prover| prover.verified)).then_some(both)
    }

    fn hashing_floor_ms(&self) -> f64 {
        let permutations: u64 = self
            .segments
            .iter()
            .map(|segment| segment.permutations)
            .sum();
        permutations as f64 / PERMUTATIONS_PER_MS
    }
}

/// The geometric mean of the incumbent's `time` over Vortica's, if every report has a ratio.
fn mean_ratio(reports: &[Report], time: impl Fn(&Measurement) -> f64) -> Option<f64> {
    let logs = reports.iter().map(|report| {
        report
            .both()
            .map(|[theirs, ours]| (time(&theirs) / time(&ours)).ln())
    });
    let sum: f64 = logs.sum::<Option<f64>>()?;
    Some((sum / reports.len() as f64).exp()).filter(|mean| mean.is_finite())
}
