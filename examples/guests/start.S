# Sets up the stack and calls main. The exit code is an immediate of the terminate instruction,
# so every non-zero result of main becomes 1.
    .section .text.start
    .globl _start
_start:
    la sp, __stack_top
    call main
    bnez a0, 1f
    .insn i 0x0b, 0, x0, x0, 0
1:  .insn i 0x0b, 0, x0, x0, 1
