//! An [`Air`] as the stock key generator and debugger see it.

use openvm_stark_backend::{
    BaseAirWithPublicValues, PartitionedBaseAir,
    air_builders::PartitionedAirBuilder,
    interaction::InteractionBuilder,
    p3_air::{self, AirBuilderWithPublicValues, BaseAir, PairBuilder},
    p3_matrix::{Matrix, dense::RowMajorMatrix},
};

use super::{Air, Expr, Node, Part};
use crate::F;

impl BaseAir<F> for Air {
    fn width(&self) -> usize {
        self.cached_widths.iter().sum::<usize>() + self.width
    }

    fn preprocessed_trace(&self) -> Option<RowMajorMatrix<F>> {
        let height = self.preprocessed.first()?.len();
        Some(RowMajorMatrix::new(self.preprocessed.concat(), height).transpose())
    }
}

impl BaseAirWithPublicValues<F> for Air {
    fn num_public_values(&self) -> usize {
        self.public_values
    }
}

impl PartitionedBaseAir<F> for Air {
    fn cached_main_widths(&self) -> Vec<usize> {
        self.cached_widths.clone()
    }

    fn common_main_width(&self) -> usize {
        self.width
    }
}

impl<AB> p3_air::Air<AB> for Air
where
    AB: InteractionBuilder<F = F>
        + PartitionedAirBuilder
        + PairBuilder
        + AirBuilderWithPublicValues,
{
    fn eval(&self, builder: &mut AB) {
        let preprocessed = builder.preprocessed();
        let cell = |column: Node, row: usize| -> AB::Expr {
            let Node::Column(part, index, _) = column else {
                unreachable!("only columns are rotated")
            };
            let matrix = match part {
                Part::Preprocessed => &preprocessed,
                Part::Cached(part) => &builder.cached_mains()[part],
                Part::Common => builder.common_main(),
            };
            matrix.get(row, index).expect("the column exists").into()
        };

        let mut values: Vec<AB::Expr> = Vec::with_capacity(self.nodes.len());
        for &node in &self.nodes {
            let of = |expr: Expr| values[expr.0].clone();
            let value = match node {
                Node::Column(..) => cell(node, 0),
                Node::Next(column) => cell(self.nodes[column.0], 1),
                Node::Public(index) => builder.public_values()[index].into(),
                Node::IsFirst => builder.is_first_row(),
                Node::IsLast => builder.is_last_row(),
                Node::IsTransition => builder.is_transition(),
                Node::Constant(value) => value.into(),
                Node::Add(left, right) => of(left) + of(right),
                Node::Sub(left, right) => of(left) - of(right),
                Node::Mul(left, right) => of(left) * of(right),
                Node::Neg(value) => -of(value),
            };
            values.push(value);
        }

        let of = |expr: &Expr| values[expr.0].clone();
        for constraint in &self.constraints {
            builder.assert_zero(of(constraint));
        }
        for sent in &self.interactions {
            builder.push_interaction(sent.bus, sent.message.iter().map(of), of(&sent.count), 1);
        }
    }
}
