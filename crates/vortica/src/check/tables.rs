//! The tables by which kernels find the traces of a statement.

use super::{Statement, Trace};
use crate::{Result, field::as_words, program::TraceView, runtime::Session};

/// The view of each trace of a statement, valid for as long as the session.
#[derive(Clone)]
pub(crate) struct TraceTables(Vec<TraceView>);

impl TraceTables {
    pub(crate) fn new(session: &Session, statement: &Statement) -> Result<Self> {
        Self::of(session, &statement.traces, |trace| (0, trace.log_height))
    }

    /// Views that have only the last row of each of `traces`.
    pub(crate) fn of_last_rows<'a>(
        session: &Session,
        traces: impl IntoIterator<Item = &'a Trace<'a>>,
    ) -> Result<Self> {
        Self::of(session, traces, |trace| ((1 << trace.log_height) - 1, 0))
    }

    /// `rows` gives the first row of a view, and the logarithm of its height.
    fn of<'a>(
        session: &Session,
        traces: impl IntoIterator<Item = &'a Trace<'a>>,
        rows: impl Fn(&Trace) -> (usize, usize),
    ) -> Result<Self> {
        let mut columns = Vec::new();
        let mut publics = Vec::new();
        let mut starts = Vec::new();
        for trace in traces {
            starts.push((trace, columns.len(), publics.len()));
            let first_row = rows(trace).0;
            columns.extend(trace.columns()?.into_iter().map(|it| it.add(first_row)));
            publics.extend_from_slice(as_words(trace.public_values));
        }
        let columns = session.stream.table(&columns)?.ptr();
        let publics = session.stream.table(&publics)?.ptr();
        let views = starts.into_iter().map(|(trace, column, public)| {
            let variables = trace.key.air.variables();
            TraceView {
                columns: columns.add(column),
                publics: publics.add(public),
                width: variables.columns as u32,
                first_selector: variables.first_selector() as u32,
                log_height: rows(trace).1 as u32,
                unused: 0,
            }
        });
        Ok(Self(views.collect()))
    }

    pub(crate) fn view(&self, trace: usize) -> TraceView {
        self.0[trace]
    }
}
