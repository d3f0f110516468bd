//! Stage times, from the spans that both provers emit for OpenVM's dashboards.

use std::{
    mem,
    sync::{Mutex, PoisonError},
    time::Instant,
};

use eyre::Result;
use tracing::{Subscriber, span::Id};
use tracing_subscriber::{
    Layer,
    filter::{LevelFilter, filter_fn},
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
};
use vortica_bench_report::STAGES;

/// The span of each of the [`STAGES`].
const SPANS: [&str; STAGES.len()] = [
    "prover.main_trace_commit",
    "prover.rap_constraints.logup_gkr",
    "prover.rap_constraints.round0",
    "prover.rap_constraints.mle_rounds",
    "prover.openings.stacked_reduction",
    "prover.openings.whir",
];

/// Milliseconds in each stage.
pub type StageTimes = [f64; STAGES.len()];

static ELAPSED: Mutex<StageTimes> = Mutex::new([0.0; STAGES.len()]);

/// Starts to time the stages. Every other span and event stays disabled.
pub fn install() -> Result<()> {
    let filter = filter_fn(|metadata| metadata.is_span() && SPANS.contains(&metadata.name()))
        .with_max_level_hint(LevelFilter::INFO);
    let subscriber = tracing_subscriber::registry().with(Timer).with(filter);
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

/// The time in each stage since the last call.
pub fn take() -> StageTimes {
    mem::take(&mut ELAPSED.lock().unwrap_or_else(PoisonError::into_inner))
}

struct Timer;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Timer {
    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(Instant::now());
        }
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(stage) = SPANS.iter().position(|&name| name == span.name())
            && let Some(entered) = span.extensions_mut().remove::<Instant>()
        {
            ELAPSED.lock().unwrap_or_else(PoisonError::into_inner)[stage] +=
                1e3 * entered.elapsed().as_secs_f64();
        }
    }
}
