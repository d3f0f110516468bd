//! Makes the traces of an [`Air`], one node at a time over all rows.

use openvm_stark_backend::{
    p3_field::{Field, PrimeCharacteristicRing, PrimeField32},
    prover::ColMajorMatrix,
};
use rand::{Rng, rngs::StdRng};

use super::{Air, Expr, Node, Part, Source};
use crate::F;

/// What goes into free cells and public values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// Uniform over the non-zero values.
    Random,
    /// Zero, one, `p - 1`, and the values whose Montgomery words are one and `p - 1`.
    Extremes,
    /// One value in every cell.
    Constant(F),
}

impl Fill {
    /// The value that is stored as the word `p - 1`, so that unreduced sums are at their largest.
    pub fn largest_word() -> F {
        -F::from_u64(1 << 32).inverse()
    }

    pub(crate) fn draw(self, rng: &mut StdRng, count: usize) -> Vec<F> {
        let largest = Self::largest_word();
        let extremes = [F::ZERO, F::ONE, F::NEG_ONE, largest, -largest];
        (0..count)
            .map(|_| match self {
                Self::Random => F::from_u32(rng.random_range(1..F::ORDER_U32)),
                Self::Extremes => extremes[rng.random_range(0..extremes.len())],
                Self::Constant(value) => value,
            })
            .collect()
    }
}

pub(crate) struct Witness {
    pub cached: Vec<ColMajorMatrix<F>>,
    pub common: ColMajorMatrix<F>,
    pub public_values: Vec<F>,
    /// For each exported interaction, the column of each field and then that of the count.
    pub exported: Vec<F>,
}

impl Node {
    fn operands(self) -> impl Iterator<Item = Expr> {
        let operands = match self {
            Node::Column(_, _, Source::Solved { value, gate, .. }) => [Some(value), gate],
            Node::Add(left, right) | Node::Sub(left, right) | Node::Mul(left, right) => {
                [Some(left), Some(right)]
            }
            Node::Next(value) | Node::Neg(value) => [Some(value), None],
            _ => [None, None],
        };
        operands.into_iter().flatten()
    }
}

impl Air {
    pub(crate) fn witness(&self, fill: Fill, rng: &mut StdRng) -> Witness {
        let height = 1 << self.log_height;
        let public_values = fill.draw(rng, self.public_values);
        let exported: Vec<Expr> = self
            .exports()
            .flat_map(|sent| sent.message.iter().chain([&sent.count]).copied())
            .collect();
        let last_use = self.last_uses(&exported);

        let mut cached = vec![Vec::new(); self.cached_widths.len()];
        let mut common = Vec::with_capacity(height * self.width);
        let mut values: Vec<Vec<F>> = Vec::with_capacity(self.nodes.len());
        for (position, &node) in self.nodes.iter().enumerate() {
            let cells = self.evaluate(node, &values, &public_values, fill, rng);
            match node {
                Node::Column(Part::Cached(part), ..) => cached[part].extend_from_slice(&cells),
                Node::Column(Part::Common, ..) => common.extend_from_slice(&cells),
                _ => {}
            }
            values.push(cells);
            for expr in node.operands().chain([Expr(position)]) {
                if last_use[expr.0] == position {
                    values[expr.0] = Vec::new();
                }
            }
        }

        Witness {
            cached: cached
                .into_iter()
                .zip(&self.cached_widths)
                .map(|(cells, &width)| ColMajorMatrix::new(cells, width))
                .collect(),
            common: ColMajorMatrix::new(common, self.width),
            public_values,
            exported: exported
                .iter()
                .flat_map(|x| &values[x.0])
                .copied()
                .collect(),
        }
    }

    /// The position after which each node's column can be freed, which keeps tall traces in memory.
    fn last_uses(&self, kept: &[Expr]) -> Vec<usize> {
        let mut last_use: Vec<usize> = (0..self.nodes.len()).collect();
        for (position, node) in self.nodes.iter().enumerate() {
            node.operands().for_each(|expr| last_use[expr.0] = position);
        }
        kept.iter().for_each(|expr| last_use[expr.0] = usize::MAX);
        last_use
    }

    fn evaluate(
        &self,
        node: Node,
        values: &[Vec<F>],
        public_values: &[F],
        fill: Fill,
        rng: &mut StdRng,
    ) -> Vec<F> {
        let height = 1 << self.log_height;
        let of = |expr: Expr| &values[expr.0];
        let rows = 0..height;
        let padded = |mut cells: Vec<F>| {
            let last = cells[height - 1];
            cells[height - self.padding..].fill(last);
            cells
        };
        match node {
            Node::Column(Part::Preprocessed, index, _) => self.preprocessed[index].clone(),
            Node::Column(_, _, Source::Free) => padded(fill.draw(rng, height)),
            Node::Column(_, _, Source::Bits) => {
                padded(rows.map(|_| F::from_bool(rng.random())).collect())
            }
            Node::Column(_, _, Source::Solved { value, gate, shift }) => {
                let mut cells = padded(fill.draw(rng, height));
                for row in rows.filter(|&row| gate.is_none_or(|gate| !of(gate)[row].is_zero())) {
                    cells[(row + shift) % height] = of(value)[row];
                }
                cells
            }
            Node::Next(column) => rows.map(|row| of(column)[(row + 1) % height]).collect(),
            Node::Public(index) => vec![public_values[index]; height],
            Node::IsFirst => rows.map(|row| F::from_bool(row == 0)).collect(),
            Node::IsLast => rows.map(|row| F::from_bool(row + 1 == height)).collect(),
            Node::IsTransition => rows.map(|row| F::from_bool(row + 1 < height)).collect(),
            Node::Constant(value) => vec![value; height],
            Node::Add(left, right) => rows.map(|row| of(left)[row] + of(right)[row]).collect(),
            Node::Sub(left, right) => rows.map(|row| of(left)[row] - of(right)[row]).collect(),
            Node::Mul(left, right) => rows.map(|row| of(left)[row] * of(right)[row]).collect(),
            Node::Neg(value) => rows.map(|row| -of(value)[row]).collect(),
        }
    }
}
