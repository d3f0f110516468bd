//! The hint that spares a guest the final exponentiation of a BN254 pairing, with the value that OpenVM gives it.
//!
//! For the Miller loop's result f, the hint is a root of unity u that makes fu a cube, and a root of fu of degree
//! 3rm (Novakovic and Eagen, "On Proving Pairings"). The group has order p^12 − 1 = 27s, with s prime to 3. So that
//! root is one fixed power of f times a 27th root of unity, and f^s tells which, as it tells u. Two [powers in base p](super::powers)
//! take a ninth of the time of the five plain ones that define the hint.

use std::{iter::successors, sync::LazyLock};

use num_bigint::BigUint;
use openvm_pairing_guest::{
    algebra::field::FieldExtension,
    bn254::BN254_MODULUS,
    halo2curves::bn256::{Fq, Fq2, Fq12},
    halo2curves_shims::bn254::{EXP2, M_INV, R_INV, U27_COEFF_0, U27_COEFF_1},
};

use super::powers::{DEGREE, Element, Exponent, Powers};

/// The largest power of 3 in the group's order.
const TORSION: usize = 27;

/// What follows from one value of f^s.
struct Case {
    power: Fq12,
    scale: Fq12,
    correction: Fq12,
}

struct Constants {
    cofactor: Exponent,
    root: Exponent,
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
}

impl Constants {
    fn new() -> Self {
        let order = BN254_MODULUS.pow(DEGREE as u32) - 1u32;
        let cofactor = &order / TORSION;
        // A cube root is the power (s + 1)/3, up to a root of unity.
        let root = &*R_INV * &*M_INV * &*EXP2 % &order;
        let small = |it: &BigUint| usize::try_from(it % TORSION).expect("it is a remainder");
        let [s, before_cube_root, cube_root] = [&cofactor, &(&*R_INV * &*M_INV), &*EXP2].map(small);

        let [real, imaginary] = [&*U27_COEFF_0, &*U27_COEFF_1]
            .map(|it| Fq::from_raw(it.to_u64_digits().try_into().expect("it has four limbs")));
        let mut generator = Fq12::zero();
        generator.c0.c1 = Fq2::new(real, imaginary);
        let unity: Vec<_> = successors(Some(Fq12::one()), |it| Some(it * generator))
            .take(TORSION)
            .collect();

        // All of these are logarithms to that generator. OpenVM takes the least that serve.
        let case = |power: usize| {
            let scale = (0..3).find(|it| (power + it * s).is_multiple_of(3))?;
            let excess = (power + scale * s) * before_cube_root;
            let steps = (0..TORSION).find(|it| (excess + it * (s + 1)).is_multiple_of(TORSION))?;
            Some(Case {
                power: unity[power],
                scale: unity[scale],
                correction: unity[(scale * before_cube_root + steps) * cube_root % TORSION],
            })
        };
        Self {
            cofactor: Exponent::new(&cofactor, &BN254_MODULUS),
            root: Exponent::new(&root, &BN254_MODULUS),
            cases: (0..TORSION).filter_map(case).collect(),
        }
    }
}

/// The root and the scale. `None` for zero.
pub(super) fn witness(f: &Fq12) -> Option<[Fq12; 2]> {
    let Constants {
        cofactor,
        root,
        cases,
    } = &*CONSTANTS;
    let powers = Powers::of(*f);
    let (power, root) = rayon::join(|| powers.at(cofactor), || powers.at(root));
    let case = cases.iter().find(|it| it.power == power)?;
    Some([root * case.correction, case.scale])
}
