#!/usr/bin/env bash
# Rebuilds the example guests in C. Needs a RISC-V C compiler, such as Debian's gcc-riscv64-unknown-elf.
#
# They are built for RV32I. Without the multiplier and its table of 2^19 rows, they prove at a
# stacked height of 2^18.
set -euo pipefail
cd "$(dirname "$0")"

for guest in fibonacci keccak; do
    "${RISCV_CC:-riscv64-unknown-elf-gcc}" -march=rv32i -mabi=ilp32 -O2 -Wall -Wextra -Werror \
        -ffreestanding -nostdlib -s -Wl,--nmagic -T guest.ld -I . \
        start.S "$guest/main.c" -o "$guest/$guest.elf"
    chmod a-x "$guest/$guest.elf"
done
