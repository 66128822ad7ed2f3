#include "sys/late_relocation.hpp"

#include <link.h>
#include <sys/mman.h>

#include <mutex>
#include <span>
#include <utility>

#include "sys/error.hpp"

// From the linker. The first two exist only in the agentbox binary.
extern "C" {
[[gnu::weak, gnu::visibility("hidden")]] extern char late_tables_start[], late_tables_end[];
[[gnu::visibility("hidden")]] extern char __ehdr_start[];
}

namespace agentbox {
namespace {

/// RELR entries: an even one is an address, an odd one a bitmap of the words after it.
using Entries = std::span<const ElfW(Relr)>;
Entries put_off;

[[gnu::no_stack_protector]] void relocate(Entries entries) {
    const auto base = reinterpret_cast<uintptr_t>(__ehdr_start);
    uintptr_t* word = nullptr;
    for (ElfW(Relr) entry : entries) {
        if ((entry & 1) == 0) {
            word = reinterpret_cast<uintptr_t*>(base + entry);
            *word++ += base;
            continue;
        }
        for (size_t bit = 0; (entry >>= 1) != 0; ++bit) {
            if ((entry & 1) != 0) word[bit] += base;
        }
        word += __ELF_NATIVE_CLASS - 1;
    }
}

}  // namespace

/// Runs before libc, so it may use no TLS, no library call and no stored pointer. `start` and `end`
/// bound the tables, as offsets into the binary.
extern "C" [[gnu::no_stack_protector, gnu::used, gnu::flatten]] void put_off_late_relocations(
    ElfW(Dyn) * dynamic, size_t start, size_t end) {
    ElfW(Dyn)* table = nullptr;
    ElfW(Dyn)* size = nullptr;
    for (; dynamic->d_tag != DT_NULL; ++dynamic) {
        if (dynamic->d_tag == DT_RELR) table = dynamic;
        if (dynamic->d_tag == DT_RELRSZ) size = dynamic;
    }
    if (table == nullptr || size == nullptr) return;

    // Sorted by address: the few of the TLS image, which we do now, then the tables', then libc's share.
    const auto* first = reinterpret_cast<const ElfW(Relr)*>(__ehdr_start + table->d_un.d_ptr);
    const auto* tables = first;
    while ((*tables & 1) != 0 || *tables < start) ++tables;
    const auto* rest = tables;
    while ((*rest & 1) != 0 || *rest < end) ++rest;
    relocate({first, tables});
    put_off = {tables, rest};
    table->d_un.d_ptr += (rest - first) * sizeof *first;
    size->d_un.d_val -= (rest - first) * sizeof *first;
}

void relocate_openssl() {
    static std::mutex one_at_a_time;
    const std::lock_guard lock(one_at_a_time);
    if (put_off.empty()) return;
    const size_t size = late_tables_end - late_tables_start;
    check(mprotect(late_tables_start, size, PROT_READ | PROT_WRITE), "relocate OpenSSL");
    relocate(std::exchange(put_off, {}));
    check(mprotect(late_tables_start, size, PROT_READ), "relocate OpenSSL");
}

}  // namespace agentbox
