//! The Miller loop of one pair of points, with the very value that a guest finds.
//!
//! A pairing needs that value only up to a factor in a subfield, but the hint is a root of it. So the lines are those that a guest
//! takes: it adds before it doubles, and scales each line so that its highest coefficient is 1.

use blst::blst_fp12;
use openvm_ecc_guest::AffinePoint;
use openvm_pairing_guest::{
    halo2curves::bls12_381::{Fq, Fq2},
    halo2curves_shims::bls12_381::Bls12_381,
    pairing::MultiMillerLoop,
};

use super::fields::{Fp2, times_line};
use crate::guest::phantoms::powers::Element;

/// The curve's seed x is minus this.
pub(super) const SEED: u64 = Bls12_381::SEED_ABS;

type Point = [Fp2; 2];

/// The product so far of lines through points of G2, each evaluated at a point (x, y) of G1.
struct Lines {
    product: blst_fp12,
    one: Fp2,
    over_y: Fp2,
    minus_x_over_y: Fp2,
}

/// `None` where a guest would divide by zero. Neither point is at infinity.
pub fn value(p: &AffinePoint<Fq>, q: &AffinePoint<Fq2>) -> Option<blst_fp12> {
    let [one, minus_x, y] = [Fq::one(), -p.x, p.y].map(|it| Fp2::new(it, Fq::zero()));
    let over_y = y.inverse()?;
    let mut lines = Lines {
        product: Element::one(),
        one,
        over_y,
        minus_x_over_y: minus_x * over_y,
    };
    let q = [q.x, q.y].map(|it| Fp2::new(it.c0, it.c1));
    // The seed begins with two ones, and q has no chord with itself.
    let double = lines.tangent(q)?;
    let mut multiple = lines.chord(double, q)?;
    for bit in (0..SEED.ilog2() - 1).rev() {
        lines.product = lines.product.squared();
        multiple = if SEED >> bit & 1 == 0 {
            lines.tangent(multiple)?
        } else {
            let sum = lines.chord(multiple, q)?;
            lines.chord(multiple, sum)?
        };
    }
    // The power p^6 stands for the inverse that a negative seed calls for.
    Some(lines.product.conjugated(6))
}

impl Lines {
    /// Takes in the tangent at `point`, and returns its double.
    fn tangent(&mut self, point @ [x, y]: Point) -> Option<Point> {
        let square = x * x;
        Some(self.line((square + square + square) * (y + y).inverse()?, point, x))
    }

    /// Takes in the line through two points, and returns their sum.
    fn chord(&mut self, point @ [x, y]: Point, [other_x, other_y]: Point) -> Option<Point> {
        Some(self.line((y - other_y) * (x - other_x).inverse()?, point, other_x))
    }

    fn line(&mut self, slope: Fp2, [x, y]: Point, other_x: Fp2) -> Point {
        let offset = slope * x - y;
        let line = [offset * self.over_y, slope * self.minus_x_over_y, self.one];
        self.product = times_line(&self.product, line);
        let sum_x = slope * slope - x - other_x;
        [sum_x, offset - slope * sum_x]
    }
}
