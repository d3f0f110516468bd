//! The hint that spares a guest the final exponentiation of a BN254 pairing, with the value that OpenVM gives it.
//!
//! For the Miller loop's result f, the hint is a root of unity u that makes fu a cube, and a root of fu of degree
//! λ = 3rm (Novakovic and Eagen, "On Proving Pairings"). The group has order p^12 − 1 = 27s, with s prime to 3. So that
//! root is one fixed [long power](super::powers) of f times a 27th root of unity. That power, raised to λ, misses f by an error
//! that tells which, as it tells u.

use std::{iter::successors, sync::LazyLock};

use num_bigint::BigUint;
use openvm_pairing_guest::{
    algebra::field::FieldExtension,
    bn254::{BN254_MODULUS, BN254_ORDER, BN254_SEED},
    halo2curves::bn256::{Fq, Fq2, Fq12},
    halo2curves_shims::bn254::{EXP2, M_INV, R_INV, U27_COEFF_0, U27_COEFF_1},
};

use super::powers::{DEGREE, Element, Exponent};

/// The largest power of 3 in the group's order.
const TORSION: usize = 27;

/// λ is this plus p − p² + p³.
const SHORT_PART: u128 = 6 * BN254_SEED as u128 + 2;

/// What follows from the part of f whose order divides 27.
struct Case {
    error: Fq12,
    scale: Fq12,
    correction: Fq12,
}

struct Constants {
    root: Exponent,
    /// A multiple of r that is 1 modulo 27. An error has a part of order r unless the pairing is 1, and this power drops it.
    to_torsion: BigUint,
    cases: Vec<Case>,
}

static CONSTANTS: LazyLock<Constants> = LazyLock::new(Constants::new);

impl Element for Fq12 {
    fn one() -> Self {
        Fq12::one()
    }

    fn squared(self) -> Self {
        self.square()
    }

    fn conjugate(self) -> Self {
        FieldExtension::<Fq2>::frobenius_map(&self, 1)
    }

    fn inverse(self) -> Self {
        self.invert().unwrap_or(Fq12::zero())
    }
}

impl Constants {
    fn new() -> Self {
        let (p, r) = (&*BN254_MODULUS, &*BN254_ORDER);
        let order = p.pow(DEGREE as u32) - 1u32;
        let cofactor = &order / TORSION;
        // A cube root is the power (s + 1)/3, up to a root of unity.
        let root = &*R_INV * &*M_INV * &*EXP2 % &order;
        let small = |it: &BigUint| usize::try_from(it % TORSION).expect("it is a remainder");
        let [s, before_cube_root, cube_root] = [&cofactor, &(&*R_INV * &*M_INV), &*EXP2].map(small);
        let error = small(&(&root * (p.pow(3) + p + SHORT_PART - p.pow(2)) - 1u32));

        let [real, imaginary] = [&*U27_COEFF_0, &*U27_COEFF_1]
            .map(|it| Fq::from_raw(it.to_u64_digits().try_into().expect("it has four limbs")));
        let mut generator = Fq12::zero();
        generator.c0.c1 = Fq2::new(real, imaginary);
        let unity: Vec<_> = successors(Some(Fq12::one()), |it| Some(it * generator))
            .take(TORSION)
            .collect();

        // All of these are logarithms to that generator. OpenVM takes the least that serve.
        let case = |part: usize| {
            let power = part * s;
            let scale = (0..3).find(|it| (power + it * s).is_multiple_of(3))?;
            let excess = (power + scale * s) * before_cube_root;
            let steps = (0..TORSION).find(|it| (excess + it * (s + 1)).is_multiple_of(TORSION))?;
            Some(Case {
                error: unity[part * error % TORSION],
                scale: unity[scale],
                correction: unity[(scale * before_cube_root + steps) * cube_root % TORSION],
            })
        };
        Self {
            root: Exponent::new(&root, p),
            to_torsion: r * r.modinv(&TORSION.into()).expect("r is prime"),
            cases: (0..TORSION).filter_map(case).collect(),
        }
    }
}

/// The bytes of the root and the scale. `None` for zero.
pub(super) fn witness(f: Fq12) -> Option<Vec<u8>> {
    let constants = &*CONSTANTS;
    let root = constants.root.raise(f);
    let excess = root.raised(&SHORT_PART.into()) * root.conjugated(1) * root.conjugated(3);
    let error = excess * (f * root.conjugated(2)).inverse();
    let case_of = |error| constants.cases.iter().find(|it| it.error == error);
    let case = case_of(error).or_else(|| case_of(error.raised(&constants.to_torsion)))?;
    let parts = [root * case.correction, case.scale];
    Some(
        parts
            .iter()
            .flat_map(FieldExtension::<Fq2>::to_bytes)
            .collect(),
    )
}
