//! The hint that spares a guest the final exponentiation of a BLS12-381 pairing, with the value that OpenVM gives it.
//!
//! The group has order p^12 − 1 = 27k·r·h, where k = (1 − x)/3 for the curve's seed x. For the Miller loop's result f, the
//! hint is a scale s and the root (fs)^e, with e the inverse of p − x modulo h (Novakovic and Eagen, "On Proving
//! Pairings"). The scale is a short power of g = f^h, whose order divides 27k if the pairing is 1, and 27kr otherwise. So only
//! g and f^e are [long powers](super::powers).

use std::{iter::zip, sync::LazyLock};

use blst::{blst_fp, blst_fp12};
use num_bigint::BigUint;
use openvm_ecc_guest::AffinePoint;
use openvm_pairing_guest::{
    algebra::field::FieldExtension,
    bls12_381::{BLS12_381_MODULUS, BLS12_381_ORDER},
    halo2curves::bls12_381::{Fq, Fq2, Fq12},
    halo2curves_shims::bls12_381::{Bls12_381, FINAL_EXP_FACTOR, LAMBDA, POLY_FACTOR},
    pairing::{EvaluatedLine, MillerStep, MultiMillerLoop, UnevaluatedLine},
};
use ruint::aliases::U384;

use super::powers::{Element, Exponent, Powers};

const NUMBER_BYTES: usize = 48;

type Point = AffinePoint<Fq2>;
type Line = UnevaluatedLine<Fq2>;

/// The powers of g that are the scale, and its part of the root.
struct Case {
    scale: BigUint,
    correction: BigUint,
}

struct Constants {
    modulus: U384,
    cofactor: Exponent,
    root: Exponent,
    /// 27k.
    small_order: BigUint,
    pairing_is_one: Case,
    otherwise: Case,
}

static CONSTANTS: LazyLock<Constants> = LazyLock::new(Constants::new);

impl Constants {
    fn new() -> Self {
        let (p, h, k) = (&*BLS12_381_MODULUS, &*FINAL_EXP_FACTOR, &*POLY_FACTOR);
        let root = LAMBDA.modinv(h).expect("p − x is prime to h");
        let small_order = k * 27u32;
        // The scale cancels the part of f whose order divides k and, if the pairing is 1, the part of order 27.
        let for_k = (h * 27u32).modinv(k).expect("27h is prime to k") * 27u32;
        let case = |cancelled: BigUint, order: &BigUint| {
            let scale = order - cancelled % order;
            Case {
                correction: &scale * &root % order,
                scale,
            }
        };
        Self {
            modulus: U384::from_le_slice(&p.to_bytes_le()),
            cofactor: Exponent::new(h, p),
            root: Exponent::new(&root, p),
            pairing_is_one: case(&for_k + k * 10u32, &small_order),
            otherwise: case(for_k, &(&small_order * &*BLS12_381_ORDER)),
            small_order,
        }
    }
}

/// The bytes of the root and the scale. It panics where the Miller loop divides by zero.
pub(super) fn witness(p: &[AffinePoint<Fq>], q: &[Point]) -> Vec<u8> {
    let constants = &*CONSTANTS;
    let powers = Powers::of(from_openvm(&QuickSteps::multi_miller_loop(p, q)));
    let scale_and_correction = || {
        let g = powers.at(&constants.cofactor);
        let case = if g.raised(&constants.small_order) == Element::one() {
            &constants.pairing_is_one
        } else {
            &constants.otherwise
        };
        (g.raised(&case.scale), g.raised(&case.correction))
    };
    let ((scale, correction), root) =
        rayon::join(scale_and_correction, || powers.at(&constants.root));
    [root * correction, scale].iter().flat_map(bytes).collect()
}

impl Element for blst_fp12 {
    fn one() -> Self {
        Self::default()
    }

    fn squared(self) -> Self {
        let mut square = self;
        // SAFETY: both point to elements.
        unsafe { blst::blst_fp12_sqr(&raw mut square, &raw const self) };
        square
    }

    fn conjugate(self) -> Self {
        let mut conjugate = self;
        // SAFETY: both point to elements, and 1 is among the powers that it takes.
        unsafe { blst::blst_fp12_frobenius_map(&raw mut conjugate, &raw const self, 1) };
        conjugate
    }
}

/// The place in blst's tower of each of OpenVM's twelve numbers, which come by the powers of one generator over Fp2.
fn places() -> impl Iterator<Item = (usize, usize, usize)> {
    (0..12).map(|at| (at / 2 % 2, at / 4, at % 2))
}

fn from_openvm(f: &Fq12) -> blst_fp12 {
    let mut element = blst_fp12::default();
    let bytes = FieldExtension::<Fq2>::to_bytes(f);
    for ((half, third, part), bytes) in zip(places(), bytes.as_chunks::<NUMBER_BYTES>().0) {
        let number: &mut blst_fp = &mut element.fp6[half].fp2[third].fp[part];
        // SAFETY: it reads the bytes of one number.
        unsafe { blst::blst_fp_from_lendian(number, bytes.as_ptr()) };
    }
    element
}

fn bytes(element: &blst_fp12) -> impl Iterator<Item = u8> {
    places().flat_map(|(half, third, part)| {
        let mut bytes = [0; NUMBER_BYTES];
        let number: &blst_fp = &element.fp6[half].fp2[third].fp[part];
        // SAFETY: it writes the bytes of one number.
        unsafe { blst::blst_lendian_from_fp(bytes.as_mut_ptr(), number) };
        bytes
    })
}

/// OpenVM's Miller loop, with steps that invert by a GCD. Its own raise to the power p − 2, which takes 20 times as long.
struct QuickSteps;

fn quotient(x: Fq2, Fq2 { c0, c1 }: Fq2) -> Fq2 {
    let norm = U384::from_le_bytes((c0.square() + c1.square()).to_bytes());
    let inverse = norm.inv_mod(CONSTANTS.modulus).expect("a division by zero");
    let inverse = Fq::from_bytes(&inverse.to_le_bytes()).expect("it is reduced");
    x * Fq2 {
        c0: c0 * inverse,
        c1: -c1 * inverse,
    }
}

/// The line with this `slope` through `point`, and the sum of that point and the one at `other_x` on the line.
fn along(slope: Fq2, point: &Point, other_x: Fq2) -> (Point, Line) {
    let line = Line {
        b: -slope,
        c: slope * point.x - point.y,
    };
    let x = slope.square() - point.x - other_x;
    let y = line.c - slope * x;
    (Point { x, y }, line)
}

impl MillerStep for QuickSteps {
    type Fp2 = Fq2;

    fn miller_double_step(s: &Point) -> (Point, Line) {
        let square = s.x.square();
        along(quotient(square + square + square, s.y + s.y), s, s.x)
    }

    fn miller_add_step(s: &Point, q: &Point) -> (Point, Line) {
        along(quotient(s.y - q.y, s.x - q.x), s, q.x)
    }

    fn miller_double_and_add_step(s: &Point, q: &Point) -> (Point, Line, Line) {
        let (sum, first) = Self::miller_add_step(s, q);
        let (result, second) = Self::miller_add_step(s, &sum);
        (result, first, second)
    }
}

impl MultiMillerLoop for QuickSteps {
    type Fp = Fq;
    type Fp12 = Fq12;

    const SEED_ABS: u64 = Bls12_381::SEED_ABS;
    const PSEUDO_BINARY_ENCODING: &[i8] = Bls12_381::PSEUDO_BINARY_ENCODING;

    fn evaluate_lines_vec(f: Fq12, lines: Vec<EvaluatedLine<Fq2>>) -> Fq12 {
        Bls12_381::evaluate_lines_vec(f, lines)
    }

    fn pre_loop(
        sums: Vec<Point>,
        q: &[Point],
        c: Option<Fq12>,
        ratios: &[(Fq, Fq)],
    ) -> (Fq12, Vec<Point>) {
        Bls12_381::pre_loop(sums, q, c, ratios)
    }

    fn post_loop(
        f: &Fq12,
        sums: Vec<Point>,
        q: &[Point],
        c: Option<Fq12>,
        ratios: &[(Fq, Fq)],
    ) -> (Fq12, Vec<Point>) {
        Bls12_381::post_loop(f, sums, q, c, ratios)
    }
}
