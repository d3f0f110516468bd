//! Bounding the lengths in an encoded proof before the backend decodes it.
//!
//! The backend's decoder reads as it allocates, so most false lengths soon run out of bytes. But where a proof says
//! that its rows or paths are empty, it makes as many of them as the proof claims without reading anything. This walks
//! the encoding to the two places where that can happen.

use std::io::{Error, Result};

use openvm_stark_backend::{
    codec::Decode,
    proof::{GkrProof, StackingProof, TraceVData},
};

use crate::SC;

const BASE: usize = 4;
const EXTENSION: usize = 4 * BASE;
const DIGEST: usize = 8 * BASE;

/// What is left of an encoded proof.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn number(&mut self) -> Result<usize> {
        usize::decode(&mut self.0)
    }

    fn skip(&mut self, count: usize, bytes_each: usize) -> Result<&[u8]> {
        let skipped = self.0.split_off(..count.saturating_mul(bytes_each));
        skipped.ok_or_else(|| Error::other("it is cut short"))
    }

    /// Skips a list that begins with its length, and returns that.
    fn skip_list(&mut self, bytes_each: usize) -> Result<usize> {
        let count = self.number()?;
        self.skip(count, bytes_each)?;
        Ok(count)
    }

    /// Fails unless the product of these `counts` is at most the bytes that are left.
    fn bears_out(&self, counts: &[usize]) -> Result<()> {
        let product = counts.iter().fold(1, |product: usize, &count| {
            product.saturating_mul(count.max(1))
        });
        if product > self.0.len() {
            return Err(Error::other("it claims more values than it has bytes"));
        }
        Ok(())
    }
}

pub(super) fn check(proof: &[u8]) -> Result<()> {
    let mut reader = Reader(proof);
    skip_header(&mut reader)?;
    GkrProof::<SC>::decode(&mut reader.0)?;
    check_constraints(&mut reader)?;
    StackingProof::<SC>::decode(&mut reader.0)?;
    check_whir(&mut reader)
}

/// The format's version, the commitment, each AIR's height and its public values.
fn skip_header(reader: &mut Reader) -> Result<()> {
    reader.number()?;
    reader.skip(1, DIGEST)?;
    let airs = reader.number()?;
    let present: u64 = reader
        .skip(airs.div_ceil(8), 1)?
        .iter()
        .map(|byte| u64::from(byte.count_ones()))
        .sum();
    for _ in 0..present {
        TraceVData::<SC>::decode(&mut reader.0)?;
    }
    for _ in 0..reader.number()? {
        reader.skip_list(BASE)?;
    }
    Ok(())
}

fn check_constraints(reader: &mut Reader) -> Result<()> {
    let airs = reader.skip_list(2 * EXTENSION)?;
    reader.skip_list(EXTENSION)?;
    let rounds = reader.number()?;
    reader.bears_out(&[rounds])?;
    if rounds > 0 {
        reader.skip_list(rounds * EXTENSION)?;
    }
    for _ in 0..airs {
        for _ in 0..reader.number()? {
            reader.skip_list(EXTENSION)?;
        }
    }
    Ok(())
}

fn check_whir(reader: &mut Reader) -> Result<()> {
    reader.skip(1, BASE)?;
    let folds = reader.skip_list(2 * EXTENSION)?;
    let rounds = reader.skip_list(DIGEST)? + 1;
    reader.skip(rounds - 1, EXTENSION)?;
    reader.skip(folds + rounds, BASE)?;
    let commitments = reader.number()?;
    let queries = reader.number()?;
    let rows_of_a_query = 2_usize.saturating_pow((folds / rounds) as u32);
    reader.bears_out(&[commitments, queries, rows_of_a_query])
}
