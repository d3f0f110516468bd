//! Polynomials in at most three variables, of degree at most 1 in each.
//!
//! Every function of three bits is one. AIRs spell them as the logic reads, with up to eight products, and two
//! are enough for most: the xor of three bits is 4 (x − ½)(y − ½)(z − ½) + ½.

use itertools::Itertools;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;

use crate::{
    F,
    affine::{Affine, AffineBuilder},
    graph::{Id, Node},
};

/// Fills the places that have no variable.
const UNUSED: Id = Id::MAX;

#[derive(Clone, Copy)]
pub(crate) struct Trilinear {
    /// The nodes of the variables, in ascending order.
    variables: [Id; 3],
    /// Bit i of an index tells whether the monomial has variable i.
    coefficients: [F; 8],
}

impl Trilinear {
    /// The form of the `node` at `id`, if it has one. `of` gives those of its operands.
    pub(crate) fn new(id: Id, node: Node, of: impl Fn(Id) -> Option<Self>) -> Option<Self> {
        let mut form = Self {
            variables: [UNUSED; 3],
            coefficients: [F::ZERO; 8],
        };
        match node {
            Node::Variable(_) => (form.variables[0], form.coefficients[1]) = (id, F::ONE),
            Node::Constant(value) => form.coefficients[0] = value,
            Node::Public(_) => return None,
            Node::Scale(a, factor) => {
                form = of(a)?;
                form.coefficients = form.coefficients.map(|it| it * factor);
            }
            Node::Add(a, b) | Node::Sub(a, b) => {
                let a = of(a)?;
                let b = of(b)?;
                form.variables = joined(a, b)?;
                for (monomial, x) in a.monomials(form.variables) {
                    form.coefficients[monomial] = x;
                }
                let subtracts = matches!(node, Node::Sub(..));
                for (monomial, y) in b.monomials(form.variables) {
                    form.coefficients[monomial] += if subtracts { -y } else { y };
                }
            }
            Node::Mul(a, b) => {
                let a = of(a)?;
                let b = of(b)?;
                form.variables = joined(a, b)?;
                for (left, x) in a.monomials(form.variables) {
                    for (right, y) in b.monomials(form.variables) {
                        if left & right != 0 {
                            return None;
                        }
                        form.coefficients[left | right] += x * y;
                    }
                }
            }
        }
        Some(form)
    }

    /// The monomials that have a coefficient, as indices over a superset of its variables.
    fn monomials(self, superset: [Id; 3]) -> impl Iterator<Item = (usize, F)> {
        let places = self
            .variables
            .map(|own| superset.partition_point(|&it| it < own));
        let monomials = self.coefficients.into_iter().enumerate();
        monomials
            .filter(|(_, value)| *value != F::ZERO)
            .map(move |(own, value)| ((0..3).map(|i| (own >> i & 1) << places[i]).sum(), value))
    }

    /// The places of its variables.
    pub(crate) fn places(self) -> impl Iterator<Item = usize> {
        (0..3).filter(move |&place| self.variables[place] != UNUSED)
    }

    /// The two variables besides the one at the place `outer`.
    pub(crate) fn inner(self, outer: usize) -> [Id; 2] {
        others(outer).map(|place| self.variables[place])
    }

    /// The polynomial x · g + h as (x + α) · g + (h − α · g), with x the variable at `outer`, and with the α that
    /// cancels the highest monomial of g in h.
    pub(crate) fn factored(self, outer: usize, builder: &mut AffineBuilder) -> Affine {
        let [y, z] = others(outer).map(|place| 1 << place);
        let [h, g] = [0, 1 << outer].map(|x| [0, y, z, y | z].map(|it| self.coefficients[x | it]));
        let highest = [3, 1, 2].into_iter().find(|&it| g[it] != F::ZERO);
        let alpha = highest.map_or(F::ZERO, |it| builder.divide(h[it], g[it]));
        let rest = std::array::from_fn(|it| h[it] - alpha * g[it]);
        let [g, rest] = [g, rest].map(|it| bilinear(it, self.inner(outer), builder));
        let product = builder.mul(Affine::of(self.variables[outer]).plus(alpha), g);
        builder.add(product, rest)
    }
}

fn others(place: usize) -> [usize; 2] {
    [[1, 2], [0, 2], [0, 1]][place]
}

/// The variables of both, unless they are too many.
fn joined(a: Trilinear, b: Trilinear) -> Option<[Id; 3]> {
    let mut all = a.variables.into_iter().merge(b.variables).dedup();
    let first = [(); 3].map(|()| all.next().unwrap_or(UNUSED));
    all.all(|it| it == UNUSED).then_some(first)
}

/// a + b · y + c · z + d · y · z, with at most one product. An unused variable has no coefficient.
fn bilinear([a, b, c, d]: [F; 4], variables: [Id; 2], builder: &mut AffineBuilder) -> Affine {
    let [y, z] = variables.map(Affine::of);
    if d == F::ZERO {
        return builder.add(y.times(b), z.times(c)).plus(a);
    }
    let to_y = builder.divide(c, d);
    let to_z = builder.divide(b, d);
    let product = builder.mul(y.plus(to_y), z.plus(to_z));
    product.times(d).plus(a - b * to_y)
}
