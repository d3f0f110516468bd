//! Sums, products and quotients modulo a config's number.

use std::hint::black_box;

use ruint::Uint;

use super::montgomery::Montgomery;

/// A modulus, with the coefficient `a` if it is that of a curve.
pub(crate) struct Modulus<const BITS: usize, const LIMBS: usize> {
    pub value: Uint<BITS, LIMBS>,
    pub a: Uint<BITS, LIMBS>,
    pub(super) a_as_factor: Uint<BITS, LIMBS>,
    montgomery: Montgomery,
    radix_squared: Uint<BITS, LIMBS>,
}

impl<const BITS: usize, const LIMBS: usize> Modulus<BITS, LIMBS> {
    /// From little-endian bytes. `None` if they do not fit, or the modulus is below 2.
    pub fn new(value: &[u8], a: &[u8]) -> Option<Self> {
        let value = Uint::<BITS, LIMBS>::try_from_le_slice(value)?;
        let a = Uint::try_from_le_slice(a)?;
        if value <= Uint::ONE {
            return None;
        }
        let montgomery = Montgomery::new(value.as_limbs()[0]);
        let radix = montgomery.radix(value);
        Some(Self {
            value,
            a,
            a_as_factor: a.mul_mod(radix, value),
            montgomery,
            radix_squared: radix.mul_mod(radix, value),
        })
    }

    #[inline(always)]
    pub fn reduce(&self, x: &mut Uint<BITS, LIMBS>) {
        // The top limbs nearly always tell.
        if x.as_limbs()[LIMBS - 1] >= self.value.as_limbs()[LIMBS - 1] {
            self.reduce_any(x);
        }
    }

    #[cold]
    fn reduce_any(&self, x: &mut Uint<BITS, LIMBS>) {
        *x %= self.value;
    }

    #[inline(always)]
    pub fn add(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        // Minus y may be the modulus itself, which leaves the difference right.
        self.sub(x, self.value.wrapping_sub(y))
    }

    /// Whether the modulus is added is a toss-up, so that takes no branch.
    #[inline(always)]
    pub fn sub(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        let (difference, is_negative) = x.overflowing_sub(y);
        let mask = black_box(u64::from(is_negative).wrapping_neg());
        let modulus = std::array::from_fn(|i| self.value.as_limbs()[i] & mask);
        difference.wrapping_add(Uint::from_limbs(modulus))
    }

    /// x as a factor: in Montgomery's form. Sums of factors are factors.
    #[inline(always)]
    pub(super) fn factor(&self, x: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        self.times(self.radix_squared, x)
    }

    /// The product has the form of `y`, which is a plain number or a factor too.
    #[inline(always)]
    pub(super) fn times(
        &self,
        factor: Uint<BITS, LIMBS>,
        y: Uint<BITS, LIMBS>,
    ) -> Uint<BITS, LIMBS> {
        self.montgomery.product(&factor, &y, &self.value)
    }

    #[inline(always)]
    pub fn mul(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Uint<BITS, LIMBS> {
        self.times(self.factor(x), y)
    }

    #[inline(never)]
    pub(super) fn inverse(&self, x: Uint<BITS, LIMBS>) -> Option<Uint<BITS, LIMBS>> {
        x.inv_mod(self.value)
    }

    pub fn div(&self, x: Uint<BITS, LIMBS>, y: Uint<BITS, LIMBS>) -> Option<Uint<BITS, LIMBS>> {
        Some(self.mul(x, self.inverse(y)?))
    }
}
