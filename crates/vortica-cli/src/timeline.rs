//! The host's rows in `--trace`, from the `tracing` spans that the libraries enter.

use std::{
    fmt::{Debug, Write},
    thread::{self, ThreadId},
    time::Instant,
};

use tracing::{Level, Subscriber, field::Field, span};
use tracing_subscriber::{Layer, filter::filter_fn, layer::Context, registry::LookupSpan};
use vortica::device::Timeline;

struct HostSpans(Timeline);

/// A span's name with its fields, and when each thread that is in it has entered it.
struct Entered(String, Vec<(ThreadId, Instant)>);

/// The layer that feeds `timeline`. Without one it enables nothing, whereas a layer that is `None` would have
/// OpenVM ask at each instruction whether to log it.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(timeline: Option<Timeline>) -> impl Layer<S> {
    let is_on = timeline.is_some();
    HostSpans(timeline.unwrap_or_default()).with_filter(filter_fn(move |span| {
        is_on && span.is_span() && *span.level() <= Level::INFO
    }))
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for HostSpans {
    fn on_new_span(&self, fields: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let mut name = fields.metadata().name().to_owned();
        fields
            .record(&mut |field: &Field, value: &dyn Debug| _ = write!(name, " {field}={value:?}"));
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(Entered(name, Vec::new()));
        }
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(Entered(_, threads)) = span.extensions_mut().get_mut()
        {
            threads.push((thread::current().id(), Instant::now()));
        }
    }

    fn on_exit(&self, id: &span::Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(Entered(name, threads)) = span.extensions_mut().get_mut()
            && let Some(at) = threads
                .iter()
                .rposition(|it| it.0 == thread::current().id())
        {
            self.0.add_host_span(name.clone(), threads.remove(at).1);
        }
    }
}
