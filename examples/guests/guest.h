// What a freestanding C program needs from OpenVM. Its calls are RISC-V instructions with the
// custom-0 opcode, 0x0b, told apart by funct3.
#pragma once

#include <stdint.h>

// Returns the next four bytes of the current item, little-endian and padded with zeros.
static inline uint32_t read_word(void) {
    uint32_t word;
    __asm__ volatile(".insn i 0x0b, 1, %0, x0, 0" : : "r"(&word) : "memory");
    return word;
}

// Moves to the next item of the input and returns its length in bytes.
static inline uint32_t next_input(void) {
    __asm__ volatile(".insn i 0x0b, 3, x0, x0, 0");
    return read_word();
}

// Sets word `index` of the public values, which have eight words unless the config says more.
static inline void reveal(uint32_t index, uint32_t word) {
    __asm__ volatile(".insn i 0x0b, 2, %0, %1, 0" : : "r"(4 * index), "r"(word));
}

// Applies Keccak-f[1600] in place. Needs the `keccak` extension.
static inline void keccak_f(uint32_t state[50]) {
    __asm__ volatile(".insn r 0x0b, 4, 0, %0, x0, x0" : : "r"(state) : "memory");
}
