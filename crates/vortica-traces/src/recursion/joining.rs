//! Joins the traces that a module has made for each child alone into those for all the children.
//!
//! OpenVM's longest modules go through the children one after another. No row depends on two children, though, so each
//! child gets a thread of its own. Its rows then take its number, and are uploaded to their place. The padding is made anew.

use std::ops::Range;

use openvm_recursion_circuit::batch_constraint::expr_eval::SingleMainSymbolicExpressionColumns;
use openvm_stark_backend::{
    AirRef,
    p3_field::PrimeCharacteristicRing,
    p3_matrix::{Matrix, dense::RowMajorMatrix},
};
use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config as SC, F};
use vortica::kernels::{as_words, upload_rows};
use vortica_device::Buffer;

use super::{VerifierError, modules::Heights};
use crate::{AirTrace, Context, HostTrace, Trace, context::unknown_air};

/// The columns that each child has in the trace of the constraints' expressions.
const OWN_COLUMNS: usize = size_of::<SingleMainSymbolicExpressionColumns<u8>>();

/// Where the children's parts lie in the trace of one AIR.
pub(super) enum Layout {
    /// The children share the rows. Each of so many `slots` has the columns of one, after any that are common to all.
    Columns { slots: usize },
    /// The children's rows follow one another.
    Rows(Rows),
}

pub(super) struct Rows {
    /// The column that has the child's number.
    number: usize,
    /// A row is padding if it has zeros in all these columns.
    flags: Range<usize>,
    padding: Padding,
}

/// What the rows after the last child's have, apart from zeros.
#[derive(Clone, Copy)]
enum Padding {
    Nothing,
    /// The number that another child would have.
    NextNumber,
    /// The same, with a 1 in this column of the last row.
    NextNumberAndEnd(usize),
    /// Each row counts as one more child.
    RisingNumbers,
}

impl Layout {
    /// The layout of `air`, in a circuit with so many `slots` for children.
    pub fn of(air: &AirRef<SC>, slots: usize) -> Result<Self, vortica::Error> {
        use Padding::*;
        let name = air.name();
        let (number, flags, padding) = match name.split('<').next().unwrap_or_default() {
            "SymbolicExpressionAir" => return Ok(Self::Columns { slots }),
            "FractionsFolderAir" | "UnivariateSumcheckAir" | "MultilinearSumcheckAir" => {
                (1, 0..1, Nothing)
            }
            "EqNsAir"
            | "Eq3bAir"
            | "ExpressionClaimAir"
            | "InteractionsFoldingAir"
            | "ConstraintsFoldingAir" => (2, 0..1, Nothing),
            "EqSharpUniAir" | "EqUniAir" => (2, 0..1, RisingNumbers),
            "EqSharpUniReceiverAir" => (3, 0..1, Nothing),
            "EqNegAir" => (0, 1..2, NextNumber),

            "OpeningClaimsAir" | "UnivariateRoundAir" | "SumcheckRoundsAir" | "EqBaseAir" => {
                (0, 1..2, NextNumberAndEnd(3))
            }
            // Each child has padding of its own here, with a flag.
            "StackingClaimsAir" => (0, 1..3, NextNumberAndEnd(4)),
            "EqBitsAir" => (0, 1..2, NextNumber),

            "WhirRoundAir"
            | "SumcheckAir"
            | "WhirQueryAir"
            | "NonInitialOpenedValuesAir"
            | "WhirFoldingAir"
            | "FinalPolyMleEvalAir"
            | "FinalPolyQueryEvalAir" => (1, 0..1, Nothing),
            "InitialOpenedValuesAir" => (0, 9..10, Nothing),
            _ => return Err(unknown_air(&name, air.common_main_width())),
        };
        Ok(Self::Rows(Rows {
            number,
            flags,
            padding,
        }))
    }

    /// Turns the trace of one child alone into the part that it has as the child of this `number`.
    pub fn make_part(&self, trace: &mut RowMajorMatrix<F>, number: usize) {
        let Self::Rows(layout) = self else { return };
        let is_used = |row: &&mut [F]| row[layout.flags.clone()].iter().any(|&it| it != F::ZERO);
        let number = F::from_usize(number);
        let mut cells = 0;
        for row in trace.rows_mut().take_while(is_used) {
            row[layout.number] = number;
            cells += row.len();
        }
        trace.values.truncate(cells);
    }
}

/// Queues the traces of a module whose AIRs have these `layouts`, from the parts of each of its `children`.
#[tracing::instrument(name = "upload_traces", skip_all)]
pub(super) fn join(
    context: &mut Context,
    layouts: &[Layout],
    children: &[Vec<HostTrace>],
    heights: Heights,
) -> Result<Vec<AirTrace>, VerifierError> {
    let staged = context.staging(children.iter().flatten())?;
    let join = |(air, layout): (usize, &Layout)| {
        let parts = Vec::from_iter(children.iter().map(|it| &it[air].common_main));
        let trace = match layout {
            Layout::Columns { slots } => side_by_side(context, &staged, &parts, *slots)?,
            Layout::Rows(rows) => {
                let least_height = heights.map_or(1, |it| it[air]);
                rows.one_after_another(context, &staged, &parts, least_height)?
            }
        };
        Ok(AirTrace {
            trace,
            public_values: children[0][air].public_values.clone(),
        })
    };
    layouts.iter().enumerate().map(join).collect()
}

fn side_by_side(
    context: &mut Context,
    staged: &Buffer<u32>,
    parts: &[&RowMajorMatrix<F>],
    slots: usize,
) -> Result<Trace, vortica::Error> {
    let (height, width) = (parts[0].height(), parts[0].width);
    let trace = context.zeroed_trace(height, width + (slots - 1) * OWN_COLUMNS)?;
    // Each part begins with the common columns. From the last part to the first, those are overwritten.
    for (slot, part) in parts.iter().enumerate().rev() {
        let cells = trace.cells.slice(slot * OWN_COLUMNS * height..);
        upload_rows(
            context.stream,
            staged,
            (&cells, height),
            &part.values,
            width,
        )?;
    }
    Ok(trace)
}

impl Rows {
    fn one_after_another(
        &self,
        context: &mut Context,
        staged: &Buffer<u32>,
        parts: &[&RowMajorMatrix<F>],
        least_height: usize,
    ) -> Result<Trace, vortica::Error> {
        let width = parts[0].width;
        let rows: usize = parts.iter().map(|it| it.height()).sum();
        let trace = context.zeroed_trace(rows.max(least_height), width)?;
        let height = trace.height;
        let mut first = 0;
        for part in parts {
            let cells = trace.cells.slice(first..);
            upload_rows(
                context.stream,
                staged,
                (&cells, height),
                &part.values,
                width,
            )?;
            first += part.height();
        }

        // Writes the last rows of a column.
        let write = |column: usize, values: &[F]| {
            let end = (column + 1) * height;
            let cells = trace.cells.slice(end - values.len()..end);
            context.stream.upload(&cells, as_words(values))
        };
        let next = F::from_usize(parts.len());
        let padding = 0..height - rows;
        let numbers = match self.padding {
            Padding::Nothing => Vec::new(),
            Padding::RisingNumbers => padding.map(|row| next + F::from_usize(row)).collect(),
            _ => vec![next; padding.len()],
        };
        write(self.number, &numbers)?;
        if let Padding::NextNumberAndEnd(column) = self.padding
            && rows < height
        {
            write(column, &[F::ONE])?;
        }
        Ok(trace)
    }
}
