//! Expressions as factor · node + offset, so that constants move outwards through sums and merge there.

use openvm_stark_backend::p3_field::{Field, PrimeCharacteristicRing};
use rustc_hash::FxHashMap;

use crate::{
    F,
    graph::{Graph, Id, Node},
};

#[derive(Clone, Copy)]
pub(crate) struct Affine {
    /// A node and its factor, which is not zero.
    scaled: Option<(Id, F)>,
    offset: F,
}

impl Affine {
    pub(crate) fn of(id: Id) -> Self {
        Self {
            scaled: Some((id, F::ONE)),
            offset: F::ZERO,
        }
    }

    pub(crate) fn constant(offset: F) -> Self {
        Self {
            scaled: None,
            offset,
        }
    }

    /// The node, whose operations are all that the expression has cost so far.
    pub(crate) fn node(self) -> Option<Id> {
        self.scaled.map(|(id, _)| id)
    }

    pub(crate) fn plus(mut self, offset: F) -> Self {
        self.offset += offset;
        self
    }

    pub(crate) fn times(self, by: F) -> Self {
        let scaled = self.scaled.filter(|_| by != F::ZERO);
        Self {
            scaled: scaled.map(|(id, factor)| (id, factor * by)),
            offset: self.offset * by,
        }
    }
}

/// Arithmetic on [`Affine`] expressions, which adds their nodes to a graph.
pub(crate) struct AffineBuilder<'a> {
    pub graph: &'a mut Graph,
    /// An AIR has few constants, and uses each often.
    inverses: FxHashMap<F, F>,
}

impl<'a> AffineBuilder<'a> {
    pub(crate) fn new(graph: &'a mut Graph) -> Self {
        Self {
            graph,
            inverses: FxHashMap::default(),
        }
    }

    /// `divisor` is not zero.
    pub(crate) fn divide(&mut self, value: F, divisor: F) -> F {
        value
            * *self
                .inverses
                .entry(divisor)
                .or_insert_with(|| divisor.inverse())
    }

    pub(crate) fn add(&mut self, a: Affine, b: Affine) -> Affine {
        let offset = a.offset + b.offset;
        let (Some((a, x)), Some((b, y))) = (a.scaled, b.scaled) else {
            let scaled = a.scaled.or(b.scaled);
            return Affine { scaled, offset };
        };
        if a == b {
            return Affine::of(a).times(x + y).plus(offset);
        }
        // A factor stays outside if that leaves the other summand as it is, or doubled.
        let is_cheap = |inside: F, outside: F| inside == outside.double() || inside == outside;
        let outside = match () {
            _ if x == F::ONE || y == F::ONE => F::ONE,
            _ if is_cheap(y, x) || y == -x => x,
            _ if is_cheap(x, y) => y,
            _ => F::ONE,
        };
        let [a, b] = [(a, x), (b, y)].map(|(id, factor)| {
            let inside = self.divide(factor, outside);
            self.graph.scale(id, inside)
        });
        self.view(|graph| graph.add(a, b))
            .times(outside)
            .plus(offset)
    }

    pub(crate) fn mul(&mut self, a: Affine, b: Affine) -> Affine {
        match (a.scaled, b.scaled) {
            (None, _) => b.times(a.offset),
            (_, None) => a.times(b.offset),
            (Some((_, x)), Some((_, y))) => {
                // A sign costs nothing in c − node, and would cost an operation outside the product.
                let [x, y] = [x, y].map(|it| if it == F::NEG_ONE { F::ONE } else { it });
                let [a, b] = [(a, x), (b, y)].map(|(value, outside)| {
                    let inside = value.times(self.divide(F::ONE, outside));
                    self.finish(inside)
                });
                self.view(|graph| graph.mul(a, b)).times(x * y)
            }
        }
    }

    /// The node that has the whole value.
    pub(crate) fn finish(&mut self, value: Affine) -> Id {
        let offset = self.graph.constant(value.offset);
        value.scaled.map_or(offset, |(id, factor)| {
            let scaled = self.graph.scale(id, factor);
            self.graph.add(scaled, offset)
        })
    }

    /// The node that `make` gives, with any factor that the graph has moved out of it.
    fn view(&mut self, make: impl FnOnce(&mut Graph) -> Id) -> Affine {
        let id = make(self.graph);
        match self.graph.node(id) {
            Node::Scale(inner, factor) => Affine::of(inner).times(factor),
            Node::Constant(value) => Affine::constant(value),
            _ => Affine::of(id),
        }
    }
}
