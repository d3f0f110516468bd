//! Arithmetic modulo a config's number, in its quadratic extension, and on curves over it.
//!
//! Operands and results are below the modulus.

mod curve;
mod fp2;
mod modulus;
mod montgomery;

use ruint::Uint;

pub(crate) use self::{curve::Doublings, modulus::Modulus};

/// An element x + iy with i² = −1, or a point.
pub(crate) type Pair<const BITS: usize, const LIMBS: usize> = [Uint<BITS, LIMBS>; 2];
