// Fibers: a switch saves the callee-saved registers on one stack and restores them from another.

// Stores the current stack pointer in `*from` and resumes the fiber suspended at `to`.
extern "C" __attribute__((visibility("hidden"))) void vortica_switch(void** from, void* to);

#if defined(__x86_64__)
asm(R"(
    .pushsection .text
    .p2align 4
    .globl vortica_switch
    .hidden vortica_switch
vortica_switch:
    pushq %rbp
    pushq %rbx
    pushq %r12
    pushq %r13
    pushq %r14
    pushq %r15
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    popq %r15
    popq %r14
    popq %r13
    popq %r12
    popq %rbx
    popq %rbp
    ret
    .popsection
)");
// Six registers, the address to resume at, and the slot where a call leaves its return address.
#define VORTICA_FRAME_WORDS 8
#define VORTICA_RESUME_WORD 6
#elif defined(__aarch64__)
asm(R"(
    .pushsection .text
    .p2align 4
    .globl vortica_switch
    .hidden vortica_switch
vortica_switch:
    sub sp, sp, #160
    stp x29, x30, [sp, #0]
    stp x19, x20, [sp, #16]
    stp x21, x22, [sp, #32]
    stp x23, x24, [sp, #48]
    stp x25, x26, [sp, #64]
    stp x27, x28, [sp, #80]
    stp d8, d9, [sp, #96]
    stp d10, d11, [sp, #112]
    stp d12, d13, [sp, #128]
    stp d14, d15, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x29, x30, [sp, #0]
    ldp x19, x20, [sp, #16]
    ldp x21, x22, [sp, #32]
    ldp x23, x24, [sp, #48]
    ldp x25, x26, [sp, #64]
    ldp x27, x28, [sp, #80]
    ldp d8, d9, [sp, #96]
    ldp d10, d11, [sp, #112]
    ldp d12, d13, [sp, #128]
    ldp d14, d15, [sp, #144]
    add sp, sp, #160
    ret
    .popsection
)");
#define VORTICA_FRAME_WORDS 20
#define VORTICA_RESUME_WORD 1
#else
#error "the emulated device runs on x86-64 and aarch64 only"
#endif

namespace emulator {

// A fiber that starts in `entry`, which must not return. `top` is 16-byte aligned.
inline void* new_fiber(char* top, void (*entry)()) {
    void** frame = reinterpret_cast<void**>(top) - VORTICA_FRAME_WORDS;
    frame[VORTICA_FRAME_WORDS - 1] = nullptr;
    frame[VORTICA_RESUME_WORD] = reinterpret_cast<void*>(entry);
    return frame;
}

} // namespace emulator
