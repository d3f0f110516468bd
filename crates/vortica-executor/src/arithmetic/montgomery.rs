//! Montgomery's product, xy/R modulo a number. The radix R is 2 to the bits of the operands, or 1 if that number is even.
//!
//! Compilers do not use the two chains of carries that x86-64's ADX extension has, so the longer product is in assembly. That
//! saves a fifth of a product in Fp2. On four limbs it saves nothing.

use ruint::{Uint, aliases::U64};

/// What the product needs to know of a modulus.
#[derive(Clone, Copy)]
pub(super) struct Montgomery {
    /// Minus the inverse of the modulus, modulo 2^64.
    inverse: Option<u64>,
    #[cfg(target_arch = "x86_64")]
    has_adx: bool,
}

impl Montgomery {
    /// For a modulus with this lowest limb.
    pub fn new(lowest_limb: u64) -> Self {
        let inverse = U64::from(lowest_limb).inv_ring();
        Self {
            inverse: inverse.map(|it| it.wrapping_neg().to()),
            #[cfg(target_arch = "x86_64")]
            has_adx: is_x86_feature_detected!("adx") && is_x86_feature_detected!("bmi2"),
        }
    }

    /// R, below the `modulus`.
    pub fn radix<const BITS: usize, const LIMBS: usize>(
        self,
        modulus: Uint<BITS, LIMBS>,
    ) -> Uint<BITS, LIMBS> {
        match self.inverse {
            Some(_) => Uint::MAX.add_mod(Uint::ONE, modulus),
            None => Uint::ONE,
        }
    }

    /// Both operands are below the modulus.
    #[inline(never)]
    pub fn product<const BITS: usize, const LIMBS: usize>(
        &self,
        x: &Uint<BITS, LIMBS>,
        y: &Uint<BITS, LIMBS>,
        modulus: &Uint<BITS, LIMBS>,
    ) -> Uint<BITS, LIMBS> {
        let Some(inverse) = self.inverse else {
            return plain_product(x, y, modulus);
        };
        #[cfg(target_arch = "x86_64")]
        if let [Ok(x), Ok(y), Ok(modulus)] = [x, y, modulus].map(|it| it.as_limbs()[..].try_into())
            && self.has_adx
        {
            // SAFETY: the processor has both extensions.
            let product = unsafe { adx::product(x, y, modulus, inverse) };
            return Uint::from_limbs(std::array::from_fn(|at| product[at]));
        }
        x.mul_redc(*y, *modulus, inverse)
    }
}

#[cold]
fn plain_product<const BITS: usize, const LIMBS: usize>(
    x: &Uint<BITS, LIMBS>,
    y: &Uint<BITS, LIMBS>,
    modulus: &Uint<BITS, LIMBS>,
) -> Uint<BITS, LIMBS> {
    x.mul_mod(*y, *modulus)
}

#[cfg(target_arch = "x86_64")]
mod adx {
    use std::{arch::asm, array, hint::select_unpredictable};

    const LIMBS: usize = 6;

    /// Adds `factor` times `x` to `sum`. Low halves carry through one flag, and high halves through the other.
    ///
    /// # Safety
    ///
    /// The processor has ADX and BMI2.
    #[inline(always)]
    unsafe fn add_row(sum: &mut [u64; LIMBS + 2], x: &[u64; LIMBS], factor: u64) {
        // SAFETY: it reads the limbs of `x`, and the rest is the caller's promise.
        unsafe {
            asm!(
                "xor {low:e}, {low:e}",
                "mulx {high}, {low}, [{x}]; adox {0}, {low}; adcx {1}, {high}",
                "mulx {high}, {low}, [{x} + 8]; adox {1}, {low}; adcx {2}, {high}",
                "mulx {high}, {low}, [{x} + 16]; adox {2}, {low}; adcx {3}, {high}",
                "mulx {high}, {low}, [{x} + 24]; adox {3}, {low}; adcx {4}, {high}",
                "mulx {high}, {low}, [{x} + 32]; adox {4}, {low}; adcx {5}, {high}",
                "mulx {high}, {low}, [{x} + 40]; adox {5}, {low}; adcx {6}, {high}",
                "mov {low:e}, 0; adox {6}, {low}; adcx {7}, {low}; adox {7}, {low}",
                inout(reg) sum[0],
                inout(reg) sum[1],
                inout(reg) sum[2],
                inout(reg) sum[3],
                inout(reg) sum[4],
                inout(reg) sum[5],
                inout(reg) sum[6],
                inout(reg) sum[7],
                x = in(reg) x.as_ptr(),
                low = out(reg) _,
                high = out(reg) _,
                in("rdx") factor,
                options(pure, readonly, nostack),
            )
        }
    }

    /// # Safety
    ///
    /// The processor has ADX and BMI2.
    #[inline(always)]
    pub unsafe fn product(
        x: &[u64; LIMBS],
        y: &[u64; LIMBS],
        modulus: &[u64; LIMBS],
        inverse: u64,
    ) -> [u64; LIMBS] {
        let mut sum = [0; LIMBS + 2];
        for &limb in y {
            // SAFETY: the caller's promise.
            unsafe {
                add_row(&mut sum, x, limb);
                let to_clear_lowest = sum[0].wrapping_mul(inverse);
                add_row(&mut sum, modulus, to_clear_lowest);
            }
            sum = array::from_fn(|at| if at <= LIMBS { sum[at + 1] } else { 0 });
        }
        // The sum is below twice the modulus.
        let mut borrow = false;
        let less: [u64; LIMBS] = array::from_fn(|at| {
            let limb;
            (limb, borrow) = sum[at].borrowing_sub(modulus[at], borrow);
            limb
        });
        let is_reduced = sum[LIMBS].borrowing_sub(0, borrow).1;
        array::from_fn(|at| select_unpredictable(is_reduced, sum[at], less[at]))
    }
}
