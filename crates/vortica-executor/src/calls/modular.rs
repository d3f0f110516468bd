//! Arithmetic modulo a config's number, in its quadratic extension, and on curves over it.
//!
//! Operands may be any number that fits. Results are below the modulus.

use std::hint::black_box;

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

    #[inline(always)]
    pub fn reduce(&self, x: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        // The top limbs nearly always tell.
        if x.as_limbs()[LIMBS - 1] < self.value.as_limbs()[LIMBS - 1] {
            x
        } else {
            self.reduce_any(x)
        }
    }

    #[cold]
    fn reduce_any(&self, x: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        x.reduce_mod(self.value)
    }

    #[inline(always)]
    pub fn add(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        // Minus y may be the modulus itself, which leaves the difference right.
        self.difference(self.reduce(x), self.value.wrapping_sub(self.reduce(y)))
    }

    #[inline(always)]
    pub fn sub(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        self.difference(self.reduce(x), self.reduce(y))
    }

    /// Whether the modulus is added is a toss-up, so that takes no branch.
    #[inline(always)]
    fn difference(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        let (difference, is_negative) = x.overflowing_sub(y);
        let mask = black_box(u64::from(is_negative).wrapping_neg());
        let modulus = std::array::from_fn(|i| self.value.as_limbs()[i] & mask);
        difference.wrapping_add(Uint::from_limbs(modulus))
    }

    /// x in the form that [`times`](Self::times) takes: Montgomery's, if the modulus is odd. Sums keep that form.
    #[inline(always)]
    fn factor(&self, x: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        match self.montgomery {
            Some((_, radix_squared)) => self.times(radix_squared, x),
            None => x,
        }
    }

    #[inline(always)]
    fn times(&self, factor: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        match self.montgomery {
            Some((inverse, _)) => factor.mul_redc(self.reduce(y), self.value, inverse),
            None => factor.mul_mod(y, self.value),
        }
    }

    #[inline(always)]
    pub fn mul(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        self.times(self.factor(x), y)
    }

    pub fn div(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Option<Uint<BITS, LIMBS>> {
        Some(self.mul(x, y.inv_mod(self.value)?))
    }

    /// Three products make the four.
    pub fn mul_fp2(
        &self,
        [a, b]: Pair<BITS, LIMBS>,
        [c, d]: Pair<BITS, LIMBS>,
    ) -> Pair<BITS, LIMBS> {
        let (a, b) = (self.factor(a), self.factor(b));
        let (ac, bd) = (self.times(a, c), self.times(b, d));
        let all = self.times(self.add(a, b), self.add(c, d));
        [self.sub(ac, bd), self.sub(all, self.add(ac, bd))]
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
        let factor = self.factor(slope);
        let x = self.sub(self.times(factor, slope), self.add(p[0], other_x));
        [x, self.sub(self.times(factor, self.sub(p[0], x)), p[1])]
    }
}
