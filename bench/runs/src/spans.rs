//! The time of proving alone, for each kind of proof.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    mem,
    sync::{Mutex, PoisonError},
    time::Instant,
};

use eyre::Result;
use tracing::{Subscriber, field::Field, span};
use tracing_subscriber::{
    Layer,
    filter::filter_fn,
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
};

const PROVE: &str = "stark_prove_excluding_trace";
const EXECUTE: &str = "execute_metered";
const GROUP: &str = "group";

static SECONDS: Mutex<BTreeMap<String, f64>> = Mutex::new(BTreeMap::new());
static FIRST_EXECUTION: Mutex<Option<Instant>> = Mutex::new(None);

/// Starts to time proofs. Every other span and event stays disabled.
pub fn install() -> Result<()> {
    let filter = filter_fn(|span| {
        span.is_span()
            && ([PROVE, EXECUTE].contains(&span.name()) || span.fields().field(GROUP).is_some())
    });
    let subscriber = tracing_subscriber::registry().with(Timer).with(filter);
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

/// The seconds since the last call, under `app_prove`, `leaf_prove`, `internal_prove` and
/// `root_prove`.
pub fn take() -> BTreeMap<String, f64> {
    mem::take(&mut SECONDS.lock().unwrap_or_else(PoisonError::into_inner))
}

/// When the guest was first executed since the last call. With `aot`, its compilation comes before.
pub fn first_execution() -> Option<Instant> {
    FIRST_EXECUTION
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .take()
}

struct Timer;

/// The first word of a span's group.
struct Kind(String);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Timer {
    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let Some(span) = context.span(id) else { return };
        span.extensions_mut().insert(Instant::now());
        if span.name() == EXECUTE {
            FIRST_EXECUTION
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .get_or_insert_with(Instant::now);
        }
        attributes.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == GROUP {
                let text = format!("{value:?}");
                let word = text
                    .trim_start_matches('"')
                    .chars()
                    .take_while(char::is_ascii_alphabetic);
                span.extensions_mut().replace(Kind(word.collect()));
            }
        });
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        if let Some(span) = context.span(&id).filter(|span| span.name() == PROVE)
            && let Some(kind) = span
                .scope()
                .find_map(|outer| Some(outer.extensions().get::<Kind>()?.0.clone()))
            && let Some(start) = span.extensions().get::<Instant>()
        {
            let mut seconds = SECONDS.lock().unwrap_or_else(PoisonError::into_inner);
            *seconds.entry(kind + "_prove").or_default() += start.elapsed().as_secs_f64();
        }
    }
}
