//! The hint that spares a guest the final exponentiation of a BLS12-381 pairing, with the value that OpenVM gives it.
//!
//! The group has order p^12 − 1 = 27k·r·h, where k = (1 − x)/3 for the curve's seed x. For the Miller loop's result f, the
//! hint is a scale s and the root (fs)^e, with e the inverse of λ = p − x modulo h (Novakovic and Eagen, "On Proving
//! Pairings"). The scale is a short power of f^h, whose order divides 27k if the pairing is 1, and 27kr otherwise.
//!
//! Only f^e is a [long power](super::powers). Its λth power misses f by a power of f^h, and that error gives the rest.

mod fields;
mod miller;

use std::sync::LazyLock;

use blst::blst_fp12;
use num_bigint::BigUint;
use openvm_pairing_guest::{
    bls12_381::{BLS12_381_MODULUS, BLS12_381_ORDER},
    halo2curves_shims::bls12_381::{FINAL_EXP_FACTOR, LAMBDA, POLY_FACTOR},
};

pub(super) use self::miller::value as miller_loop;
use super::powers::{Element, Exponent};

/// The powers of the error that are the scale, and its part of the root.
struct Case {
    scale: BigUint,
    correction: BigUint,
}

struct Constants {
    root: Exponent,
    pairing_is_one: Case,
    otherwise: Case,
}

static CONSTANTS: LazyLock<Constants> = LazyLock::new(Constants::new);

impl Constants {
    fn new() -> Self {
        let (p, h, k) = (&*BLS12_381_MODULUS, &*FINAL_EXP_FACTOR, &*POLY_FACTOR);
        let root = LAMBDA.modinv(h).expect("λ is prime to h");
        // The error is this power of f^h.
        let error = &root * &*LAMBDA / h;
        // The scale cancels the part of f whose order divides k and, if the pairing is 1, the part of order 27.
        let for_k = (h * 27u32).modinv(k).expect("27h is prime to k") * 27u32;
        let case = |cancelled: BigUint, order: BigUint| {
            let undo_error = error.modinv(&order).expect("3, k and r divide λ");
            let scale = (&order - cancelled % &order) * undo_error % &order;
            Case {
                correction: &scale * &root % order,
                scale,
            }
        };
        Self {
            root: Exponent::new(&root, p),
            pairing_is_one: case(&for_k + k * 10u32, k * 27u32),
            otherwise: case(for_k, k * 27u32 * &*BLS12_381_ORDER),
        }
    }
}

/// The bytes of the root and the scale.
pub(super) fn witness(f: blst_fp12) -> Vec<u8> {
    let constants = &*CONSTANTS;
    let root = constants.root.raise(f);
    let error = root.conjugate() * root.raised(&miller::SEED.into()) * f.inverse();
    // 27k divides p³ − 1, and r does not.
    let case = if error.conjugated(3) == error {
        &constants.pairing_is_one
    } else {
        &constants.otherwise
    };
    let (scale, correction) = rayon::join(
        || error.raised(&case.scale),
        || error.raised(&case.correction),
    );
    [root * correction, scale]
        .iter()
        .flat_map(fields::bytes)
        .collect()
}
