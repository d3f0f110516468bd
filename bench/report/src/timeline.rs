//! A picture of a run, from the file that `vortica prove --trace` writes.

use std::collections::{BTreeMap, HashMap};

use eyre::{OptionExt, Result};
use serde::Deserialize;
use svg::Document;

use crate::chart::{COLOURS, FAINT_INK, MARGIN, WIDTH, page, rectangle, text};

/// The spans that are drawn, each with its label. The last stands for any kernel.
const KINDS: [(&str, &str); 7] = [
    ("plan_segments", "Cutting"),
    ("segment_records", "Records"),
    ("segment_traces", "Uploads and traces"),
    ("aggregation_traces", "Aggregation traces"),
    ("stark_prove_excluding_trace", "Proof"),
    ("verify_part", "Verifying"),
    ("", "Kernels"),
];
const KERNELS: usize = KINDS.len() - 1;
/// The threads, from the top of the picture down.
const ORDER: [&str; 4] = ["segmenter", "preflight", "tracer", "verifier"];

const HEADER_HEIGHT: f64 = 76.0;
const ROW_HEIGHT: f64 = 16.0;
const LEFT: f64 = 100.0;
/// Kernels that are closer than this, in pixels, are drawn as one.
const LEAST_GAP: f64 = 0.25;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace {
    trace_events: Vec<Event>,
}

/// A span, with its times in microseconds, or the name of a thread.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    name: String,
    cat: String,
    tid: u64,
    ts: f64,
    dur: f64,
    args: HashMap<String, String>,
}

impl Event {
    fn kind(&self) -> Option<usize> {
        let name = self.name.split(' ').next()?;
        match self.cat.as_str() {
            // A copy of records shares their track.
            "kernels" if name != "upload" => Some(KERNELS),
            "host" => KINDS.iter().position(|(span, _)| *span == name),
            _ => None,
        }
    }
}

/// The picture as SVG, from the first segment's records to the end of the last proof.
pub fn timeline(json: &[u8], title: &str) -> Result<String> {
    let mut events = serde_json::from_slice::<Trace>(json)?.trace_events;
    events.sort_by(|a, b| a.ts.total_cmp(&b.ts));
    let of = |span| events.iter().filter(move |it| it.name.starts_with(span));
    let first = of(KINDS[1].0).next().map(|it| it.ts);
    let last = of(KINDS[4].0).map(|it| it.ts + it.dur).reduce(f64::max);
    let (start, end) = first.zip(last).ok_or_eyre("the trace has no segment")?;
    let x = |time: f64| LEFT + (WIDTH - LEFT - MARGIN) * (time - start) / (end - start);

    let threads: HashMap<_, _> = events
        .iter()
        .filter_map(|it| Some((it.tid, it.args.get("name")?.as_str())))
        .collect();
    let mut rows = BTreeMap::<_, Vec<(usize, f64, f64)>>::new();
    for event in events.iter().filter(|it| (start..end).contains(&it.ts)) {
        let Some(kind) = event.kind() else { continue };
        let name = threads
            .get(&event.tid)
            .filter(|_| kind != KERNELS)
            .unwrap_or(&"card");
        let place = ORDER.iter().position(|it| name.starts_with(it));
        let bars = rows
            .entry((place.unwrap_or(ORDER.len()), *name))
            .or_default();
        let left = x(event.ts);
        let right = x(end.min(event.ts + event.dur));
        match bars.last_mut() {
            Some((KERNELS, _, before)) if left < *before + LEAST_GAP => {
                *before = right.max(*before)
            }
            _ => bars.push((kind, left, right)),
        }
    }

    let bottom = HEADER_HEIGHT + ROW_HEIGHT * rows.len() as f64;
    let mut document = header(page(bottom + 1.5 * MARGIN), title);
    for (index, ((_, name), bars)) in rows.iter().enumerate() {
        let top = HEADER_HEIGHT + ROW_HEIGHT * index as f64;
        let label = text(LEFT - 8.0, top + 11.0, *name).set("text-anchor", "end");
        document = document.add(label.set("font-size", 12).set("fill", FAINT_INK));
        for &(kind, left, right) in bars {
            document = document.add(rectangle(
                left,
                top,
                right - left,
                ROW_HEIGHT - 3.0,
                COLOURS[kind],
            ));
        }
    }
    let seconds = ((end - start) / 1e6) as usize;
    for second in (0..=seconds).step_by(seconds / 12 + 1) {
        let tick = text(
            x(start + 1e6 * second as f64),
            bottom + 14.0,
            format!("{second} s"),
        );
        document = document.add(tick.set("text-anchor", "middle").set("fill", FAINT_INK));
    }
    Ok(format!("{document}\n"))
}

fn header(mut document: Document, title: &str) -> Document {
    document = document.add(
        text(MARGIN, 30.0, title)
            .set("font-size", 17)
            .set("font-weight", 600),
    );
    let mut left = MARGIN;
    for ((_, label), colour) in KINDS.into_iter().zip(COLOURS) {
        document = document
            .add(rectangle(left, 45.0, 12.0, 12.0, colour))
            .add(text(left + 17.0, 56.0, label));
        left += 36.0 + 6.6 * label.len() as f64;
    }
    document
}
