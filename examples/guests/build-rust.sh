#!/usr/bin/env bash
# Rebuilds the ELF of the guest NAME, primes or batch, with stable Rust.
# `cargo openvm build` does the same with a nightly toolchain.
#
# The standard library is compiled for the guest, so it needs its source: `rustup component add rust-src`, or
# set RUST_SRC to the folder lib/rustlib/src/rust/library of conda-forge's rust-src, in your Rust's version.
set -euo pipefail
name=${1:?usage: build-rust.sh NAME}
cd "$(dirname "$0")/$name"

target=riscv32im-risc0-zkvm-elf
[[ -z ${RUST_SRC:-} ]] || export __CARGO_TESTS_ONLY_SRC_ROOT=$RUST_SRC
# OpenVM has no atomics and its own random numbers, and its code starts above the stack.
flags='-Cpasses=lower-atomic --cfg getrandom_backend="custom" -Clink-arg=-Ttext=0x00200800 -Cpanic=abort'
# The last flag keeps this machine's paths out of the ELF.
RUSTFLAGS="$flags -Zlocation-detail=none" \
    RUSTC_BOOTSTRAP=1 cargo build --release --locked --target $target --target-dir target \
    -Zbuild-std=core,alloc,panic_abort -Zbuild-std-features=compiler-builtins-mem
install -m 644 "target/$target/release/$name" "$name.elf"
