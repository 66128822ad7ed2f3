// The binary's entry point, before libc's own. See sys/late_relocation.hpp.

#ifdef AGENTBOX_LATE_RELOCATION
asm(R"(
    .text
    .globl agentbox_entry
agentbox_entry:
    mov %rdx, %r12  # _start's one argument
    lea _DYNAMIC(%rip), %rdi
    lea late_tables_start(%rip), %rsi
    lea late_tables_end(%rip), %rdx
    lea __ehdr_start(%rip), %rax
    sub %rax, %rsi
    sub %rax, %rdx
    call put_off_late_relocations
    mov %r12, %rdx
    jmp _start
)");
#endif
