// Preloaded into programs under a gVisor that refuses AT_NO_AUTOMOUNT, as Debian 12's does. Coreutils passes
// that flag, so `ls -l` and `stat` would fail on every file. It is a convenience, and no part of any wall.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" int without_automount(int folder, const char* path, int flags, unsigned mask,
                                 void* status) asm("statx");

int without_automount(int folder, const char* path, int flags, unsigned mask, void* status) {
    return static_cast<int>(syscall(SYS_statx, folder, path, flags & ~AT_NO_AUTOMOUNT, mask, status));
}

/// AddressSanitizer would otherwise refuse to start behind a preloaded library.
extern "C" const char* asan_options() asm("__asan_default_options");

const char* asan_options() {
    return "verify_asan_link_order=0";
}
