//! The hint that spares a guest the final exponentiation of a pairing: reading its points, and saying what is wrong
//! with points that have none.

use std::{iter::zip, slice, sync::atomic::AtomicBool};

use openvm_ecc_guest::AffinePoint;
pub(super) use openvm_pairing_guest::halo2curves_shims::{bls12_381::Bls12_381, bn254::Bn254};
use openvm_pairing_guest::{
    halo2curves::{CurveAffine, bls12_381, bn256, ff::Field},
    pairing::MultiMillerLoop,
};
use rayon::prelude::*;
use vortica_failure::catch_panic;

use super::powers::Element;
use crate::{
    Error,
    guest::{Budget, Work, go_on},
};

const PAIRS_AT_ONCE: usize = 16;

type Point<C> = AffinePoint<<C as CurveAffine>::Base>;

/// A curve with a pairing.
pub(super) trait Pairing {
    const NAME: &str;
    /// The bytes of a coordinate in G1. One in G2 has two such numbers.
    const NUMBER_BYTES: usize;
    type G1: CurveAffine;
    type G2: CurveAffine;
    type Fp12: Element;

    /// `None` unless the little-endian `bytes` are below the modulus.
    fn number(bytes: &[u8]) -> Option<<Self::G1 as CurveAffine>::Base>;

    fn join(parts: [<Self::G1 as CurveAffine>::Base; 2]) -> <Self::G2 as CurveAffine>::Base;

    /// `None` where it divides by zero.
    fn miller_loop(p: &Point<Self::G1>, q: &Point<Self::G2>) -> Option<Self::Fp12>;

    /// The hint's bytes, for the product `f` of all Miller loops.
    fn witness(f: Self::Fp12) -> Option<Vec<u8>>;
}

impl Pairing for Bn254 {
    const NAME: &str = "BN254";
    const NUMBER_BYTES: usize = 32;
    type G1 = bn256::G1Affine;
    type G2 = bn256::G2Affine;
    type Fp12 = bn256::Fq12;

    fn number(bytes: &[u8]) -> Option<bn256::Fq> {
        bn256::Fq::from_bytes(bytes.try_into().ok()?).into_option()
    }

    fn join([c0, c1]: [bn256::Fq; 2]) -> bn256::Fq2 {
        bn256::Fq2::new(c0, c1)
    }

    fn miller_loop(p: &Point<Self::G1>, q: &Point<Self::G2>) -> Option<Self::Fp12> {
        catch_panic(|| Self::multi_miller_loop(slice::from_ref(p), slice::from_ref(q))).ok()
    }

    fn witness(f: Self::Fp12) -> Option<Vec<u8>> {
        super::bn254::witness(f)
    }
}

impl Pairing for Bls12_381 {
    const NAME: &str = "BLS12-381";
    const NUMBER_BYTES: usize = 48;
    type G1 = bls12_381::G1Affine;
    type G2 = bls12_381::G2Affine;
    type Fp12 = blst::blst_fp12;

    fn number(bytes: &[u8]) -> Option<bls12_381::Fq> {
        bls12_381::Fq::from_bytes(bytes.try_into().ok()?).into_option()
    }

    fn join([c0, c1]: [bls12_381::Fq; 2]) -> bls12_381::Fq2 {
        bls12_381::Fq2 { c0, c1 }
    }

    fn miller_loop(p: &Point<Self::G1>, q: &Point<Self::G2>) -> Option<Self::Fp12> {
        super::bls12_381::miller_loop(p, q)
    }

    fn witness(f: Self::Fp12) -> Option<Vec<u8>> {
        Some(super::bls12_381::witness(f))
    }
}

/// The hint for the points of G1 and of G2, whose slices are described at these addresses. Points that have none are a
/// fault of the instruction at `pc`.
pub(super) fn hint<P: Pairing>(
    memory: &[u8],
    addresses: [u32; 2],
    pc: u32,
    budget: &mut Budget,
    stop: &AtomicBool,
) -> Result<Vec<u8>, Error> {
    let fault = |cause| {
        let cause = format!("it asks for the hint of a {} pairing, and {cause}", P::NAME);
        Error::guest_fault(pc, cause)
    };
    let [g1, g2] = slices::<P>(memory, addresses).map_err(fault)?;
    budget.spend(Work::Pairing { pairs: g1.count })?;
    let hint = witness::<P>(memory, [g1, g2], stop);
    go_on(stop)?;
    hint.map_err(fault)
}

/// The slices of G1 and G2, if they are equally long and lie in memory.
fn slices<P: Pairing>(memory: &[u8], [first, second]: [u32; 2]) -> Result<[Slice; 2], String> {
    let g1 = Slice::read(memory, first, "G1")?;
    let g2 = Slice::read(memory, second, "G2")?;
    if g1.count != g2.count {
        return Err(format!(
            "gives {} points of G1 for {} of G2",
            g1.count, g2.count
        ));
    }
    if g1.count == 0 {
        return Err("gives no pairs, and OpenVM's hint needs at least one".into());
    }
    g1.bytes(memory, 2 * P::NUMBER_BYTES)?;
    g2.bytes(memory, 4 * P::NUMBER_BYTES)?;
    Ok([g1, g2])
}

/// It fails with any cause once `stop` is set.
fn witness<P: Pairing>(
    memory: &[u8],
    [g1, g2]: [Slice; 2],
    stop: &AtomicBool,
) -> Result<Vec<u8>, String> {
    let p = g1.points::<P, 2, _>(memory, |[x, y]| AffinePoint { x, y })?;
    let q = g2.points::<P, 4, _>(memory, |[a, b, c, d]| AffinePoint {
        x: P::join([a, b]),
        y: P::join([c, d]),
    })?;
    let pairs = Vec::from_iter(zip(&p, &q).filter(|(p, q)| !is_infinity(p) && !is_infinity(q)));
    let miller_loop = |&(p, q): &(_, _)| go_on(stop).ok().and_then(|()| P::miller_loop(p, q));
    // Other runs share the threads, and get their turn between two batches.
    let product =
        pairs
            .chunks(PAIRS_AT_ONCE)
            .try_fold(Element::one(), |product: P::Fp12, batch| {
                let loops = batch.par_iter().map(miller_loop);
                Some(product * loops.try_reduce(Element::one, |f, g| Some(f * g))?)
            });
    // OpenVM gives a hint for most points that are not on the curve, so they are looked for only afterwards.
    product.and_then(P::witness).ok_or_else(|| {
        let off_curve = g1.off_curve::<P::G1>(&p, 2 * P::NUMBER_BYTES)
            .or_else(|| g2.off_curve::<P::G2>(&q, 4 * P::NUMBER_BYTES));
        off_curve.unwrap_or_else(|| {
            format!(
                "the Miller loop divides by zero, since a point of G2 from address {:#x} on is outside the subgroup",
                g2.start
            )
        })
    })
}

/// (0, 0) stands for the point at infinity.
fn is_infinity<F: Field>(point: &AffinePoint<F>) -> bool {
    point.x == F::ZERO && point.y == F::ZERO
}

/// The points of one group, as a guest passes them: an address and a count, which lie in memory themselves.
struct Slice {
    group: &'static str,
    start: usize,
    count: usize,
}

impl Slice {
    fn read(memory: &[u8], address: u32, group: &'static str) -> Result<Self, String> {
        let Some(([start, count, ..], _)) = memory.get(address as usize..).map(<[u8]>::as_chunks)
        else {
            return Err(format!(
                "the slice of its points of {group} is at address {address:#x}, and memory ends at {:#x}",
                memory.len()
            ));
        };
        let [start, count] = [start, count].map(|it| u32::from_le_bytes(*it) as usize);
        Ok(Self {
            group,
            start,
            count,
        })
    }

    /// The bytes of its points, each of which has so many.
    fn bytes<'a>(&self, memory: &'a [u8], each: usize) -> Result<&'a [u8], String> {
        let Self {
            group,
            start,
            count,
        } = *self;
        memory.get(start..start + count * each).ok_or_else(|| {
            format!("its {count} points of {group} at address {start:#x} reach beyond memory, which ends at {:#x}", memory.len())
        })
    }

    /// Makes each point of its `N` numbers.
    fn points<P: Pairing, const N: usize, T>(
        &self,
        memory: &[u8],
        make: impl Fn([<P::G1 as CurveAffine>::Base; N]) -> T,
    ) -> Result<Vec<T>, String> {
        let bytes = self.bytes(memory, N * P::NUMBER_BYTES)?;
        let addresses = (self.start..).step_by(P::NUMBER_BYTES);
        let numbers =
            zip(bytes.chunks_exact(P::NUMBER_BYTES), addresses).map(|(bytes, address)| {
                P::number(bytes).ok_or_else(|| {
                    format!("the coordinate at address {address:#x} is not below the modulus")
                })
            });
        let numbers: Vec<_> = numbers.collect::<Result<_, _>>()?;
        Ok(numbers.as_chunks().0.iter().copied().map(make).collect())
    }

    /// Names the first of its `points` that is neither on the curve nor at infinity.
    fn off_curve<C: CurveAffine>(&self, points: &[Point<C>], point_bytes: usize) -> Option<String> {
        let is_off = |point @ &AffinePoint { x, y }: &Point<C>| {
            !is_infinity(point) && y.square() != x.square() * x + C::b()
        };
        let address = self.start + point_bytes * points.iter().position(is_off)?;
        Some(format!(
            "the point of {} at address {address:#x} is not on the curve",
            self.group
        ))
    }
}
