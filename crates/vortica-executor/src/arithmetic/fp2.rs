//! Products and quotients in a quadratic extension.

use ruint::Uint;

use super::{Modulus, Pair};

impl<const BITS: usize, const LIMBS: usize> Modulus<BITS, LIMBS> {
    /// Three products make the four.
    #[inline(always)]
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
    #[inline(never)]
    pub fn div_fp2(
        &self,
        x: Pair<BITS, LIMBS>,
        [c, d]: Pair<BITS, LIMBS>,
    ) -> Option<Pair<BITS, LIMBS>> {
        let norm = self.add(self.mul(c, c), self.mul(d, d));
        let scale = self.factor(self.inverse(norm)?);
        let inverse = [c, self.sub(Uint::ZERO, d)].map(|it| self.times(scale, it));
        Some(self.mul_fp2(x, inverse))
    }
}
