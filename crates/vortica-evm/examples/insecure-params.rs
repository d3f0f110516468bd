//! Writes KZG parameters for tests: `insecure-params FOLDER K...`. Their secret is public, so anybody can forge proofs under them.
//!
//! halo2's own `setup` does a whole scalar multiplication for each point. This takes 16 additions from a table.

use std::{env, error::Error, fs::File, io::BufWriter, iter::successors, path::PathBuf};

use halo2_base::halo2_proofs::{
    SerdeFormat,
    halo2curves::{
        bn256::{Fr, G1, G1Affine, G2Affine},
        ff::{BatchInvert, Field, PrimeField},
        group::{Curve, Group},
    },
};
use openvm_static_verifier::Halo2Params;
use rand_chacha::{ChaCha20Rng, rand_core::SeedableRng};
use rayon::prelude::*;

const SECRET: u64 = 0x5ec2e7;

/// Multiplies the generator, with one addition for each 16 bits of a scalar.
struct Table(Vec<Vec<G1Affine>>);

impl Table {
    fn new() -> Self {
        let bases = successors(Some(G1::generator()), |it| Some(it * Fr::from(1 << 16)));
        let multiples =
            |base| affine(successors(Some(G1::identity()), |it| Some(it + base)).take(1 << 16));
        Self(bases.take(16).map(multiples).collect())
    }

    fn points(&self, scalars: &[Fr]) -> Vec<G1Affine> {
        let point = |scalar: &Fr| {
            let bytes = scalar.to_repr();
            let digits = bytes.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it));
            digits
                .zip(&self.0)
                .fold(G1::identity(), |sum, (digit, row)| {
                    sum + row[usize::from(digit)]
                })
        };
        scalars
            .par_chunks(4096)
            .flat_map_iter(|chunk| affine(chunk.iter().map(point)))
            .collect()
    }
}

fn affine(points: impl Iterator<Item = G1>) -> Vec<G1Affine> {
    let points = Vec::from_iter(points);
    let mut affine = vec![G1Affine::default(); points.len()];
    G1::batch_normalize(&points, &mut affine);
    affine
}

fn powers(base: Fr, k: u32) -> Vec<Fr> {
    successors(Some(Fr::ONE), |it| Some(it * base))
        .take(1 << k)
        .collect()
}

/// Each Lagrange polynomial of the 2^k roots of unity, at `secret`.
fn lagrange(secret: Fr, k: u32) -> Vec<Fr> {
    let roots = powers(Fr::ROOT_OF_UNITY.pow([1 << (Fr::S - k)]), k);
    let mut inverses = Vec::from_iter(roots.iter().map(|root| secret - root));
    inverses.iter_mut().batch_invert();
    let factor = (secret.pow([1 << k]) - Fr::ONE) * Fr::TWO_INV.pow([k.into()]);
    roots
        .iter()
        .zip(inverses)
        .map(|(root, inverse)| factor * root * inverse)
        .collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = env::args().skip(1);
    let folder = PathBuf::from(args.next().ok_or("usage: insecure-params FOLDER K...")?);
    let (secret, table, g2) = (Fr::from(SECRET), Table::new(), G2Affine::generator());
    // `from_parts` is a method, though it takes nothing from its receiver.
    let any = Halo2Params::setup(0, ChaCha20Rng::seed_from_u64(0));
    for k in args {
        let k = k.parse()?;
        let [monomials, basis] =
            [powers(secret, k), lagrange(secret, k)].map(|it| table.points(&it));
        let params = any.from_parts(k, monomials, Some(basis), g2, (g2 * secret).into());
        let mut file = BufWriter::new(File::create_new(folder.join(format!("kzg_bn254_{k}.srs")))?);
        params.write_custom(&mut file, SerdeFormat::RawBytes)?;
        file.into_inner()?;
    }
    Ok(())
}
