//! The input layer: for each trace, tallest first, and each of its interactions, a fraction for
//! each row.

use std::iter::zip;

use bytemuck::Zeroable;
use itertools::Itertools;
use openvm_stark_backend::p3_field::BasedVectorSpace;
use vortica_device::{Arena, Buffer, Ptr};

use super::{
    launch::{Leaves, Nodes},
    params::{LeafForm, LeafJob},
};
use crate::{
    Options, Result,
    check::{Statement, Trace, TraceTables},
    field::{COORDINATES, EF, Ext, F, Fp},
    key::stores_denominators,
    program::{Batch, Input, Output, Program, Spills, Task},
    runtime::Session,
};

/// The memory of the leaves, and where each trace has its own.
pub(super) struct Buffers {
    /// For each trace, the rows that get fractions. They end one tile into the padding.
    pub kept_rows: Vec<usize>,
    /// For each trace whose leaves come from linear forms, the columns that it has in `derived`.
    form_columns: Vec<Option<usize>>,
    /// The other leaves.
    p: Buffer<Fp>,
    q: Buffer<Ext>,
    /// For each of the former, its derived columns, and then the coordinates of its stored denominators.
    derived: Buffer<Fp>,
    bound_weights: Buffer<Ext>,
}

impl Buffers {
    /// `live` has each trace's rows before its padding.
    pub(super) fn carve(
        arena: &mut Arena,
        statement: &Statement,
        live: &[usize],
        options: &Options,
    ) -> Result<Self> {
        let tile = 1 << options.tuning.log_padding_tile;
        let traces = &statement.traces;
        let kept_rows = zip(traces, live)
            .map(|(trace, live)| (live + tile).min(1 << trace.log_lifted))
            .collect_vec();
        let form_columns = traces
            .iter()
            .map(|trace| form_columns(trace, options))
            .collect_vec();
        let [mut stored, mut derived, mut terms] = [0, 0, COORDINATES];
        for ((trace, rows), columns) in zip(zip(traces, &kept_rows), &form_columns) {
            if let Some(columns) = columns {
                derived += columns * rows;
                terms += trace
                    .key
                    .forms
                    .interactions
                    .iter()
                    .map(|it| it.terms.len())
                    .sum::<usize>();
            } else {
                stored += trace.key.interactions * rows;
            }
        }
        Ok(Self {
            kept_rows,
            form_columns,
            p: arena.take(stored)?,
            q: arena.take(stored)?,
            derived: arena.take(derived)?,
            bound_weights: arena.take(4 * terms)?,
        })
    }

    /// The number of leaves, without the skipped tiles.
    pub(super) fn len(&self, statement: &Statement) -> usize {
        zip(&statement.traces, &self.kept_rows)
            .map(|(trace, rows)| trace.key.interactions * rows)
            .sum()
    }

    /// The program that each trace runs.
    pub(super) fn programs<'a>(
        &self,
        statement: &Statement<'a>,
    ) -> impl Iterator<Item = &'a Program> {
        zip(&statement.traces, &self.form_columns).map(|(trace, columns)| {
            if columns.is_some() {
                &trace.key.derived
            } else {
                &trace.key.fractions
            }
        })
    }

    /// Computes the stored leaves and the derived columns.
    pub(super) fn fill(
        &self,
        session: &Session,
        statement: &Statement,
        tables: &TraceTables,
        spills: &Spills,
        (alpha, beta_powers): (EF, &[EF]),
    ) -> Result<Leaves> {
        let biases = statement
            .traces
            .iter()
            .flat_map(|trace| trace.key.air.fraction_biases(alpha, beta_powers));
        let biases = biases.collect_vec();
        let bias_table = session.ext_table(&biases)?;
        let stored = |range: std::ops::Range<usize>| Nodes {
            p: self.p.slice(range.clone()),
            q: self.q.slice(range.clone()),
            length: range.len(),
            padding: alpha,
            map: None,
        };

        let mut tasks = Vec::new();
        // For each trace with interactions, its job, and where its derived columns and its biases are.
        let mut jobs = Vec::new();
        let [mut first, mut stored_end, mut derived_end, mut biases_end] = [0; 4];
        let advance = |end: &mut usize, count: usize| std::mem::replace(end, *end + count)..*end;
        for ((index, trace), program) in zip(
            statement.traces.iter().enumerate(),
            self.programs(statement),
        ) {
            let rows = self.kept_rows[index];
            let interactions = advance(&mut biases_end, trace.key.interactions);
            let leaves = advance(&mut first, interactions.len() * rows);
            let mut job = LeafJob {
                first: leaves.start as u64,
                interactions: interactions.len() as u32,
                rows: rows as u32,
                ..Zeroable::zeroed()
            };
            let output = if let Some(columns) = self.form_columns[index] {
                let derived = self
                    .derived
                    .slice(advance(&mut derived_end, columns * rows));
                jobs.push((
                    job,
                    Some((trace, derived.ptr(), &biases[interactions.clone()])),
                ));
                Output::Columns(derived)
            } else {
                let nodes = stored(advance(&mut stored_end, leaves.len()));
                // Stored leaves share a job, since a task or a group may span several short traces.
                match jobs.last_mut() {
                    Some((last, None)) => last.stored.length += leaves.len() as u32,
                    _ if leaves.is_empty() => {}
                    _ => {
                        job.stored = nodes.view(leaves.start);
                        jobs.push((job, None));
                    }
                }
                Output::Fractions {
                    p: nodes.p,
                    q: nodes.q,
                    scale: trace.numerator_scale(),
                }
            };
            tasks.push(Task {
                program,
                trace: tables.view(index),
                input: Input::Rows,
                weights: bias_table.slice(interactions),
                output,
                log_points: trace.log_lifted,
                points: rows,
            });
        }
        Batch::new(session, &tasks, spills, 0)?.run(
            session,
            &session.ext_table(beta_powers)?,
            None,
        )?;

        // The host writes the forms while the card runs those programs.
        let mut forms = FormTables::new();
        for (job, recomputed) in &jobs {
            if let Some((trace, derived, biases)) = *recomputed {
                forms.add(
                    trace,
                    (derived, job.rows as usize),
                    biases,
                    beta_powers,
                    &session.options,
                )?;
            }
        }
        let mut next_form = session.stream.table(&forms.forms)?.ptr();
        let jobs = jobs.into_iter().map(|(mut job, recomputed)| {
            if recomputed.is_some() {
                job.forms = next_form;
                next_form = next_form.add(job.interactions as usize);
            }
            job
        });
        Ok(Leaves {
            jobs: session.stream.table(&jobs.collect_vec())?,
            columns: session.stream.table(&forms.columns)?,
            weights: session.ext_table(&forms.weights)?,
            bound_weights: self.bound_weights.clone(),
            taken: session.stream.table(&[0; 4])?,
            stored: Nodes {
                length: first,
                ..stored(0..stored_end)
            },
        })
    }
}

/// As for the trace's key. Kernels read the columns of forms four rows at a time, so those must be aligned.
fn form_columns(trace: &Trace, options: &Options) -> Option<usize> {
    let is_aligned = |part: &&crate::Matrix| {
        part.cells()
            .is_ok_and(|it| it.ptr().address().is_multiple_of(size_of::<Ext>() as u64))
    };
    let columns = trace.key.form_columns(trace.log_height, options);
    columns.filter(|_| trace.log_height == trace.log_lifted && trace.parts.iter().all(is_aligned))
}

/// The forms of one proof, on their way to the device.
struct FormTables {
    forms: Vec<LeafForm>,
    columns: Vec<Ptr<Fp>>,
    weights: Vec<EF>,
}

impl FormTables {
    /// The first terms are those of a stored denominator.
    fn new() -> Self {
        let basis = (0..COORDINATES).filter_map(<EF as BasedVectorSpace<F>>::ith_basis_element);
        Self {
            forms: Vec::new(),
            columns: vec![Ptr::null(); COORDINATES],
            weights: basis.collect(),
        }
    }

    /// Adds the interactions of `trace`, whose `derived` columns have so many `rows`.
    fn add(
        &mut self,
        trace: &Trace,
        (derived, rows): (Ptr<Fp>, usize),
        biases: &[EF],
        beta_powers: &[EF],
        options: &Options,
    ) -> Result<()> {
        let forms = &trace.key.forms;
        let mut columns = trace.columns()?;
        columns.extend((0..forms.derived_columns()).map(|column| derived.add(column * rows)));
        let mut free = derived.add(forms.derived_columns() * rows);
        for (form, &bias) in zip(&forms.interactions, biases) {
            let mut stored = Ptr::null();
            if stores_denominators(form, options) {
                (stored, free) = (free, free.add(COORDINATES * rows));
            }
            let first_term = self.columns.len() as u32;
            for &(place, term) in &form.terms {
                self.columns.push(columns[term.column]);
                self.weights.push(beta_powers[place] * term.factor);
            }
            let offsets = form
                .offsets
                .iter()
                .map(|&(place, offset)| beta_powers[place] * offset);
            self.forms.push(LeafForm {
                bias: (bias + offsets.sum::<EF>()).into(),
                count: form.count.map_or(Ptr::null(), |it| columns[it.column]),
                stored,
                factor: form.count.map(|it| it.factor).unwrap_or_default().into(),
                offset: form.count_offset.into(),
                first_term,
                end_term: self.columns.len() as u32,
            });
        }
        Ok(())
    }
}
