// Loads a word from address 1, at pc 0x200808, in a function that has a Rust name.
// riscv64-unknown-elf-gcc -march=rv32i -mabi=ilp32 -nostdlib -Wl,-n,--no-relax,-Ttext=0x200800 guest.S -o guest.elf
    .text
    .globl _start
_start:
    jal _ZN5guest5parse17h0123456789abcdefE
    .insn i 0x0b, 0, x0, x0, 0      # exit with code 0

    .type _ZN5guest5parse17h0123456789abcdefE, @function
_ZN5guest5parse17h0123456789abcdefE:
    lw a0, 1(zero)
    ret
    .size _ZN5guest5parse17h0123456789abcdefE, 8
