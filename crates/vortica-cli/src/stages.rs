//! The time of each stage, summed over the `tracing` spans that the libraries open on all threads.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Serialize, Serializer};
use tracing::{Subscriber, span};
use tracing_subscriber::{Layer, filter::filter_fn, layer::Context, registry::LookupSpan};
use vortica_runtime::Times;

use crate::report::Table;

struct Stage {
    /// The stage's name in the JSON output.
    key: &'static str,
    /// The stage's name in the table, indented under the stage that it is part of.
    label: &'static str,
    /// Our name for its span, then the stock CPU prover's if that differs.
    spans: &'static [&'static str],
}

const fn stage(key: &'static str, label: &'static str, spans: &'static [&'static str]) -> Stage {
    Stage { key, label, spans }
}

const STAGES: &[Stage] = &[
    stage("keygen", "make keys", &["make_keys"]),
    stage("verify_children", "verify children", &["verify_children"]),
    stage("execute", "execute", &["plan_segments"]),
    stage("load_key", "load key", &["load_key"]),
    stage("commit_program", "commit program", &["commit_program"]),
    stage("seek", "reach segments", &["seek_segment"]),
    stage("records", "record segments", &["segment_records"]),
    stage("memory", "load guest memory", &["segment_memory"]),
    stage("traces", "make traces", &["segment_traces"]),
    stage(
        "aggregation_traces",
        "trace aggregation",
        &["aggregation_traces"],
    ),
    stage("upload", "upload traces", &["upload_traces"]),
    stage("prove", "prove", &["stark_prove_excluding_trace"]),
    stage("commit", "  commit", &["prover.main_trace_commit"]),
    stage(
        "constraints",
        "  constraints",
        &["prover.rap_constraints", "prove_zerocheck_and_logup"],
    ),
    stage(
        "gkr",
        "    GKR",
        &["prover.rap_constraints.logup_gkr", "fractional_sumcheck"],
    ),
    stage("round0", "    round 0", &["prover.rap_constraints.round0"]),
    stage(
        "mle_rounds",
        "    later rounds",
        &[
            "prover.rap_constraints.mle_rounds",
            "prover.batch_constraints.mle_rounds",
        ],
    ),
    stage(
        "reduction",
        "  reduction",
        &[
            "prover.openings.stacked_reduction",
            "prove_stacked_opening_reduction",
        ],
    ),
    stage(
        "whir",
        "  WHIR",
        &["prover.openings.whir", "prove_whir_opening_cpu"],
    ),
    stage("store", "store segments", &["store_segment"]),
    stage("verify_parts", "verify results", &["verify_part"]),
    stage("diagnose", "diagnose", &["diagnose"]),
    stage("verify", "verify", &["verify_proof"]),
];

/// Adds up the lifetimes of the stages' spans, by name.
#[derive(Clone, Default)]
pub struct StageClock(Arc<Mutex<Times>>);

struct Opened(Instant);

impl StageClock {
    /// The layer that feeds this clock. It enables no span but the stages'.
    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        self.clone().with_filter(filter_fn(|span| {
            span.is_span()
                && STAGES
                    .iter()
                    .any(|stage| stage.spans.contains(&span.name()))
        }))
    }

    /// The stages that have run in this process or in the `jobs` of its workers, and the `total` time around them.
    pub fn read(&self, jobs: &Times, total: Duration) -> StageTimes {
        let mut spent = self.0.lock().clone();
        spent.merge(jobs);
        let stages = STAGES.iter().filter_map(|stage| {
            let time = stage.spans.iter().find_map(|span| spent.total(span))?;
            Some((stage.key, stage.label, time))
        });
        StageTimes(stages.chain([("total", "total", total)]).collect())
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for StageClock {
    fn on_new_span(&self, _: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(Opened(Instant::now()));
        }
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        if let Some(span) = context.span(&id)
            && let Some(Opened(start)) = span.extensions().get()
        {
            self.0.lock().add_span(span.name(), start.elapsed());
        }
    }
}

/// The key, label and time of each stage, in order.
pub struct StageTimes(Vec<(&'static str, &'static str, Duration)>);

impl StageTimes {
    pub fn add_to(&self, table: &mut Table) {
        for (_, label, time) in &self.0 {
            table.row(*label, format_args!("{:8.3} s", time.as_secs_f64()));
        }
    }
}

impl Serialize for StageTimes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.0
                .iter()
                .map(|(key, _, time)| (key, time.as_secs_f64())),
        )
    }
}
