// Relocating a static PIE writes to every page of its constant pointers, over a hundred with OpenSSL's.
// Asking the kernel for all of them at once is faster than a fault for each. That has to happen before
// libc starts, so it is done in assembly. If the call fails, the pages still come one by one.

#ifdef __x86_64__
asm(R"(
    .text
    .globl agentbox_entry
agentbox_entry:
    mov %rdx, %r12                      # _start's one argument
    lea __init_array_start(%rip), %rdi  # the first of the relocated sections
    and $-4096, %rdi
    lea _edata(%rip), %rsi
    sub %rdi, %rsi
    mov $23, %edx                       # MADV_POPULATE_WRITE
    mov $28, %eax                       # madvise
    syscall
    mov %r12, %rdx
    jmp _start
)");
#endif
