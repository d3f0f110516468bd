//! Finding what is wrong with a witness, on the device. The host reads only the cells that it shows.

mod buses;
mod expression;
mod launch;
mod report;
mod steps;

use std::iter::zip;

use itertools::Itertools;
use launch::Scanner;
#[cfg(test)]
pub(crate) use launch::UNIT;
use openvm_stark_backend::{
    air_builders::symbolic::SymbolicConstraintsDag, p3_field::PrimeField32,
};
pub use report::{BrokenConstraint, Diagnosis, Occurrence, Place, UnbalancedMessage};
use steps::Steps;
use vortica_device::{Arena, Buffer};

use crate::{
    Result,
    check::Trace,
    field::{F, Fp},
    runtime::Session,
};

/// The broken constraints that are written out.
const CONSTRAINTS: usize = 16;

/// A trace, and its AIR as the key has it.
pub(crate) struct Subject<'a> {
    pub id: usize,
    pub name: &'a str,
    pub dag: &'a SymbolicConstraintsDag<F>,
    /// 1 if the first part of the trace is preprocessed, or else 0.
    pub first_main: usize,
    pub trace: Trace<'a>,
}

impl Subject<'_> {
    fn height(&self) -> usize {
        1 << self.trace.log_height
    }

    fn constraints(&self) -> &[usize] {
        &self.dag.constraints.constraint_idx
    }

    fn place(&self, row: usize) -> Place {
        Place {
            air: self.id,
            air_name: self.name.to_owned(),
            row,
        }
    }
}

struct Buffers {
    values: Buffer<Fp>,
    /// The first row that fails, for each constraint of each trace.
    first_rows: Buffer<u32>,
    row_counts: Buffer<u32>,
    buses: buses::Buffers,
}

impl Buffers {
    fn carve(arena: &mut Arena, values: usize, constraints: usize) -> Result<Self> {
        Ok(Self {
            values: arena.take(values)?,
            first_rows: arena.take(constraints)?,
            row_counts: arena.take(constraints)?,
            buses: buses::Buffers::carve(arena)?,
        })
    }
}

pub(crate) fn run(session: &Session, subjects: &[Subject]) -> Result<Diagnosis> {
    let _span = tracing::info_span!("diagnose").entered();
    let scanners = |steps: fn(&Subject) -> Steps| -> Result<Vec<_>> {
        let scanner = |(index, subject)| Scanner::new(session, index, subject, &steps(subject));
        subjects.iter().enumerate().map(scanner).collect()
    };
    let of_constraints = scanners(Steps::constraints)?;
    let of_messages = scanners(Steps::messages)?;

    let all = of_constraints.iter().chain(&of_messages);
    let values = all.map(|scanner| scanner.values).max().unwrap_or(0);
    let count = subjects.iter().map(|it| it.constraints().len()).sum();
    let mut counting = Arena::counting();
    Buffers::carve(&mut counting, values, count)?;
    let buffers = Buffers::carve(&mut session.stream.arena(counting.used())?, values, count)?;

    let broken = broken_rows(session, subjects, &of_constraints, &buffers)?;
    let shown = broken.iter().take(CONSTRAINTS);
    Ok(Diagnosis {
        constraints: shown
            .map(|it| describe(session, subjects, it))
            .try_collect()?,
        omitted_constraints: broken.len().saturating_sub(CONSTRAINTS),
        messages: buses::unbalanced(
            session,
            subjects,
            &of_messages,
            &buffers.values,
            &buffers.buses,
        )?,
    })
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Broken {
    subject: usize,
    first_row: u32,
    constraint: usize,
    rows: u32,
}

fn broken_rows(
    session: &Session,
    subjects: &[Subject],
    scanners: &[Scanner],
    buffers: &Buffers,
) -> Result<Vec<Broken>> {
    let stream = &session.stream;
    stream.fill_bytes(&buffers.first_rows, 0xff)?;
    stream.fill_bytes(&buffers.row_counts, 0)?;
    let mut owners = Vec::new();
    for (index, (subject, scanner)) in zip(subjects, scanners).enumerate() {
        let own = owners.len()..owners.len() + subject.constraints().len();
        owners.extend((0..own.len()).map(|constraint| (index, constraint)));
        let first_rows = buffers.first_rows.slice(own.clone());
        let row_counts = buffers.row_counts.slice(own);
        // SAFETY: these scanners are of constraints, and each slice has a word for each.
        unsafe { scanner.test_constraints(session, &buffers.values, &first_rows, &row_counts) }?;
    }
    let found = zip(
        stream.download(&buffers.first_rows)?,
        stream.download(&buffers.row_counts)?,
    );
    let broken = zip(owners, found).map(|((subject, constraint), (first_row, rows))| Broken {
        subject,
        first_row,
        constraint,
        rows,
    });
    Ok(broken.filter(|it| it.rows > 0).sorted().collect())
}

fn describe(session: &Session, subjects: &[Subject], broken: &Broken) -> Result<BrokenConstraint> {
    let subject = &subjects[broken.subject];
    let row = broken.first_row as usize;
    let root = subject.constraints()[broken.constraint];
    let values = subject.evaluate(session, row, [root].into_iter())?;
    let cell = |node: &usize| Some((subject.name(*node)?, values[node].as_canonical_u32()));
    Ok(BrokenConstraint {
        place: subject.place(row),
        rows: broken.rows as usize,
        index: broken.constraint,
        expression: subject.text(root),
        value: values[&root].as_canonical_u32(),
        cells: values.keys().sorted().filter_map(cell).unique().collect(),
    })
}
