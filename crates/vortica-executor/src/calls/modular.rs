//! Arithmetic modulo a config's number, in its quadratic extension, and on curves over it.
//!
//! Operands may be any number that fits. Results are below the modulus.

use ruint::{Uint, aliases::U64};

/// A modulus, with the coefficient `a` if it is that of a curve.
pub(crate) struct Modulus<const BITS: usize, const LIMBS: usize> {
    pub value: Uint<BITS, LIMBS>,
    pub a: Uint<BITS, LIMBS>,
    /// If it is odd: minus its inverse modulo 2^64, and the square of Montgomery's radix.
    montgomery: Option<(u64, Uint<BITS, LIMBS>)>,
}

/// An element x + iy with i² = −1, or a point.
pub(crate) type Pair<const BITS: usize, const LIMBS: usize> = [Uint<BITS, LIMBS>; 2];

impl<const BITS: usize, const LIMBS: usize> Modulus<BITS, LIMBS> {
    /// From little-endian bytes. `None` if they do not fit, or the modulus is below 2.
    pub fn new(value: &[u8], a: &[u8]) -> Option<Self> {
        let value = Uint::<BITS, LIMBS>::try_from_le_slice(value)?;
        let a = Uint::try_from_le_slice(a)?;
        if value <= Uint::ONE {
            return None;
        }
        let radix = Uint::MAX.add_mod(Uint::ONE, value);
        let inverse = U64::from(value.as_limbs()[0]).inv_ring();
        let montgomery = inverse.map(|it| (it.wrapping_neg().to(), radix.mul_mod(radix, value)));
        Some(Self {
            value,
            a,
            montgomery,
        })
    }

    pub fn reduce(&self, x: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        x.reduce_mod(self.value)
    }

    pub fn add(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        match self.reduce(x).overflowing_add(self.reduce(y)) {
            (sum, false) if sum < self.value => sum,
            (sum, _) => sum.wrapping_sub(self.value),
        }
    }

    pub fn sub(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        match self.reduce(x).overflowing_sub(self.reduce(y)) {
            (difference, false) => difference,
            (difference, true) => difference.wrapping_add(self.value),
        }
    }

    pub fn mul(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        let Some((inverse, radix_squared)) = self.montgomery else {
            return x.mul_mod(y, self.value);
        };
        let over_radix = self.reduce(x).mul_redc(self.reduce(y), self.value, inverse);
        over_radix.mul_redc(radix_squared, self.value, inverse)
    }

    pub fn div(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Option<Uint<BITS, LIMBS>> {
        Some(self.mul(x, y.inv_mod(self.value)?))
    }

    pub fn mul_fp2(
        &self,
        [a, b]: Pair<BITS, LIMBS>,
        [c, d]: Pair<BITS, LIMBS>,
    ) -> Pair<BITS, LIMBS> {
        [
            self.sub(self.mul(a, c), self.mul(b, d)),
            self.add(self.mul(a, d), self.mul(b, c)),
        ]
    }

    /// Multiplies by the divisor's conjugate, over its norm.
    pub fn div_fp2(
        &self,
        x: Pair<BITS, LIMBS>,
        [c, d]: Pair<BITS, LIMBS>,
    ) -> Option<Pair<BITS, LIMBS>> {
        let scale = self
            .add(self.mul(c, c), self.mul(d, d))
            .inv_mod(self.value)?;
        Some(
            self.mul_fp2(x, [c, self.sub(Uint::ZERO, d)])
                .map(|it| self.mul(it, scale)),
        )
    }

    pub fn add_points(
        &self,
        p: Pair<BITS, LIMBS>,
        q: Pair<BITS, LIMBS>,
    ) -> Option<Pair<BITS, LIMBS>> {
        let slope = self.div(self.sub(q[1], p[1]), self.sub(q[0], p[0]))?;
        Some(self.third_point(slope, p, q[0]))
    }

    /// The tangent's slope is divided by `run`, which is 2y except in a setup.
    pub fn double_point(
        &self,
        p: Pair<BITS, LIMBS>,
        run: Uint<BITS, LIMBS>,
    ) -> Option<Pair<BITS, LIMBS>> {
        let square = self.mul(p[0], p[0]);
        let rise = self.add(self.add(square, square), self.add(square, self.a));
        Some(self.third_point(self.div(rise, run)?, p, p[0]))
    }

    /// The mirror image of the third point on the line through `p` and a point at `other_x`.
    fn third_point(
        &self,
        slope: Uint<BITS, LIMBS>,
        p: Pair<BITS, LIMBS>,
        other_x: Uint<BITS, LIMBS>,
    ) -> Pair<BITS, LIMBS> {
        let x = self.sub(self.mul(slope, slope), self.add(p[0], other_x));
        [x, self.sub(self.mul(slope, self.sub(p[0], x)), p[1])]
    }
}
