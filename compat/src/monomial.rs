//! Constraints multiplied out, as a measure of their size. Vortica does not prove in this form.

use std::{collections::HashMap, marker::PhantomData};

use openvm_stark_backend::{
    air_builders::symbolic::{SymbolicExpressionDag, SymbolicExpressionNode as Node},
    p3_field::Field,
};

/// The coefficient of each product of inputs, which are numbered and sorted.
type Polynomial<F> = HashMap<Vec<usize>, F>;

/// One monomial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MonomialHeader {
    /// The number of the monomial's factors: cells, public values and selectors.
    pub num_vars: u16,
    /// The constraints that have it.
    pub num_terms: u16,
}

/// The monomials of an AIR's constraints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpandedMonomials<F> {
    /// One for each monomial that any constraint has.
    pub headers: Vec<MonomialHeader>,
    field: PhantomData<F>,
}

impl<F: Field> ExpandedMonomials<F> {
    /// Multiplies out the constraints of `dag`. That can take time exponential in its size.
    pub fn from_dag(dag: &SymbolicExpressionDag<F>) -> Self {
        let polynomials = expand(dag);
        let mut uses = HashMap::<_, u16>::new();
        for &constraint in &dag.constraint_idx {
            for monomial in polynomials[constraint].keys() {
                let count = uses.entry(monomial).or_default();
                *count = count.saturating_add(1);
            }
        }
        let mut uses = Vec::from_iter(uses);
        uses.sort_unstable();
        let headers = uses
            .into_iter()
            .map(|(monomial, num_terms)| MonomialHeader {
                num_vars: monomial.len() as u16,
                num_terms,
            })
            .collect();
        Self {
            headers,
            field: PhantomData,
        }
    }
}

/// The polynomial of each node.
fn expand<F: Field>(dag: &SymbolicExpressionDag<F>) -> Vec<Polynomial<F>> {
    let mut inputs = HashMap::new();
    let mut all: Vec<Polynomial<F>> = Vec::new();
    for (index, node) in dag.nodes.iter().enumerate() {
        let scaled = |operand: usize, factor: F| {
            all[operand]
                .iter()
                .map(move |(monomial, &coefficient)| (monomial.clone(), coefficient * factor))
        };
        let polynomial = match *node {
            Node::Constant(value) => sum([(Vec::new(), value)]),
            Node::Add {
                left_idx,
                right_idx,
                ..
            } => sum(scaled(left_idx, F::ONE).chain(scaled(right_idx, F::ONE))),
            Node::Sub {
                left_idx,
                right_idx,
                ..
            } => sum(scaled(left_idx, F::ONE).chain(scaled(right_idx, F::NEG_ONE))),
            Node::Neg { idx, .. } => sum(scaled(idx, F::NEG_ONE)),
            Node::Mul {
                left_idx,
                right_idx,
                ..
            } => sum(all[left_idx].iter().flat_map(|(left, &factor)| {
                scaled(right_idx, factor).map(move |(mut monomial, coefficient)| {
                    monomial.extend(left);
                    monomial.sort_unstable();
                    (monomial, coefficient)
                })
            })),
            _ => sum([(vec![*inputs.entry(node).or_insert(index)], F::ONE)]),
        };
        all.push(polynomial);
    }
    all
}

fn sum<F: Field>(terms: impl IntoIterator<Item = (Vec<usize>, F)>) -> Polynomial<F> {
    let mut total = Polynomial::new();
    for (monomial, coefficient) in terms {
        *total.entry(monomial).or_insert(F::ZERO) += coefficient;
    }
    total.retain(|_, coefficient| !coefficient.is_zero());
    total
}
