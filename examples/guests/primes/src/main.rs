//! Reads n, four bytes little-endian, and reveals n and the number of primes below it, as a word each.

#![cfg_attr(target_os = "zkvm", no_std, no_main)]

extern crate alloc;

use alloc::vec;

use openvm::io::{read_vec, reveal_u32};

openvm::entry!(main);

fn main() {
    let n = u32::from_le_bytes(
        read_vec()
            .try_into()
            .expect("the input should have four bytes"),
    );
    // A proof does not show its input, so the guest reveals what its result is about.
    reveal_u32(n, 0);
    reveal_u32(primes_below(n as usize), 1);
}

/// The sieve of Eratosthenes.
fn primes_below(n: usize) -> u32 {
    let (mut is_composite, mut count) = (vec![false; n], 0);
    for number in 2..n {
        if !is_composite[number] {
            count += 1;
            for multiple in (number.saturating_mul(number)..n).step_by(number) {
                is_composite[multiple] = true;
            }
        }
    }
    count
}
