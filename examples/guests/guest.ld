/* OpenVM's memory map. Every word of an executable segment is transpiled, so the text has a
   segment of its own, without the ELF headers or any data. */
ENTRY(_start)

PHDRS {
    text PT_LOAD FLAGS(5);
    data PT_LOAD FLAGS(6);
}

SECTIONS {
    __stack_top = 0x200400;
    . = 0x200800;
    .text : { *(.text.start) *(.text .text.*) } :text
    .data : ALIGN(4) { *(.rodata* .srodata* .data* .sdata* .sbss* .bss*) } :data
    /DISCARD/ : { *(.comment .riscv.attributes .eh_frame) }
}
