//! Short stand-ins for the rows that a proof opens, so that OpenVM's WHIR module does not go through them.
//!
//! Apart from their own trace, that module uses a row only as a polynomial that it evaluates at the challenge μ. The
//! remainder modulo μ's characteristic polynomial has the same value there, and only four coefficients. So the module is
//! given the remainders as rows, which the card computes while it hashes. Its trace of them is then replaced.

use std::array;

use openvm_recursion_circuit::system::Preflight;
use openvm_stark_backend::{
    p3_field::{BasedVectorSpace, PrimeCharacteristicRing, PrimeField64},
    proof::{Proof, WhirProof},
};
use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config as SC, D_EF, EF, F};

/// What the card has computed from one proof's openings, by query and then by coset.
pub(super) struct Digested {
    pub remainders: Vec<[F; D_EF]>,
    /// The permutation of each value that the later rounds open.
    pub later_states: Vec<[F; 16]>,
}

/// The remainders of 1, X, X², and so on, modulo the characteristic polynomial of `mu`.
pub(super) fn reduced_powers(mu: EF) -> impl Iterator<Item = [F; D_EF]> {
    // The polynomial is the product of X − c over the conjugates c, and its coefficients are in the base field.
    let mut product = [EF::ZERO; D_EF + 1];
    let mut conjugate = mu;
    product[0] = EF::ONE;
    for _ in 0..D_EF {
        product = array::from_fn(|i| times_x(&product, i) - conjugate * product[i]);
        conjugate = conjugate.exp_u64(F::ORDER_U64);
    }
    let modulus: [F; D_EF] = array::from_fn(|i| product[i].as_basis_coefficients_slice()[0]);
    let next = move |power: &[F; D_EF]| {
        Some(array::from_fn(|i| {
            times_x(power, i) - power[D_EF - 1] * modulus[i]
        }))
    };
    std::iter::successors(Some(array::from_fn(|i| F::from_bool(i == 0))), next)
}

/// The coefficient at `index` of X times `polynomial`.
fn times_x<T: PrimeCharacteristicRing + Copy>(polynomial: &[T], index: usize) -> T {
    index
        .checked_sub(1)
        .map_or(T::ZERO, |below| polynomial[below])
}

/// A copy of `proof` without what WHIR opens, which is nearly all of its size.
pub fn without_openings(proof: &Proof<SC>) -> Proof<SC> {
    let whir = &proof.whir_proof;
    Proof {
        common_main_commit: proof.common_main_commit,
        trace_vdata: proof.trace_vdata.clone(),
        public_values: proof.public_values.clone(),
        gkr_proof: proof.gkr_proof.clone(),
        batch_constraint_proof: proof.batch_constraint_proof.clone(),
        stacking_proof: proof.stacking_proof.clone(),
        whir_proof: WhirProof {
            mu_pow_witness: whir.mu_pow_witness,
            whir_sumcheck_polys: whir.whir_sumcheck_polys.clone(),
            codeword_commits: whir.codeword_commits.clone(),
            ood_values: whir.ood_values.clone(),
            folding_pow_witnesses: whir.folding_pow_witnesses.clone(),
            query_phase_pow_witnesses: whir.query_phase_pow_witnesses.clone(),
            final_poly: whir.final_poly.clone(),
            initial_round_opened_rows: Vec::new(),
            initial_round_merkle_proofs: Vec::new(),
            codeword_opened_values: Vec::new(),
            codeword_merkle_proofs: Vec::new(),
        },
    }
}

/// What the WHIR module is given in place of a proof and its preflight.
pub(super) fn shorten(
    proof: &Proof<SC>,
    preflight: &Preflight,
    digested: &Digested,
) -> (Proof<SC>, Preflight) {
    let whir = &proof.whir_proof;
    let mu = preflight.stacking.stacking_batching_challenge;
    let cosets = whir.initial_round_opened_rows[0][0].len();
    let queries = || digested.remainders.chunks(cosets);
    let mut short = without_openings(proof);
    let rows = queries().map(|rows| rows.iter().map(|row| row.to_vec()).collect());
    short.whir_proof.initial_round_opened_rows = vec![rows.collect()];
    short.whir_proof.codeword_opened_values = whir.codeword_opened_values.clone();
    // The columns' claims are combined by the same powers of μ.
    let claims = proof.stacking_proof.stacking_openings.iter().flatten();
    short.stacking_proof.stacking_openings =
        vec![vec![claims.rfold(EF::ZERO, |sum, &claim| sum * mu + claim)]];

    let mut preflight = preflight.clone();
    // The module counts the commitments here. The states go only into the trace that is replaced.
    preflight.initial_row_states = vec![Vec::new(); whir.initial_round_opened_rows.len()];
    preflight.initial_row_states[0] = vec![vec![vec![[F::ZERO; 16]]; cosets]; queries().len()];
    let mut states = digested.later_states.chunks(cosets).map(<[_]>::to_vec);
    let rounds = whir.codeword_opened_values.iter();
    preflight.codeword_states = rounds
        .map(|queries| states.by_ref().take(queries.len()).collect())
        .collect();
    (short, preflight)
}
