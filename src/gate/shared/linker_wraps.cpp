// OpenSSL and c-ares refer to functions that load shared libraries, which a static glibc cannot do
// safely. The gate needs none of them, so the linker sends those references here, where they fail.

#include <netdb.h>

#include <cerrno>
#include <cstdlib>

extern "C" {

// Where c-ares cannot open /dev/urandom, as in the gate, it takes the ids of its queries from rand.
int __wrap_rand() {
    return static_cast<int>(arc4random() & RAND_MAX);
}

void* __wrap_dlopen(const char* /*file*/, int /*mode*/) {
    return nullptr;
}

int __wrap_getaddrinfo(const char* /*name*/, const char* /*service*/, const addrinfo* /*hints*/,
                       addrinfo** /*result*/) {
    return EAI_FAIL;
}

hostent* __wrap_gethostbyname(const char* /*name*/) {
    return nullptr;
}

servent* __wrap_getservbyname(const char* /*name*/, const char* /*protocol*/) {
    return nullptr;
}

int __wrap_getservbyname_r(const char* /*name*/, const char* /*protocol*/, servent* /*entry*/,
                           char* /*buffer*/, size_t /*size*/, servent** result) {
    *result = nullptr;
    return ENOENT;
}

int __wrap_getservbyport_r(int /*port*/, const char* /*protocol*/, servent* /*entry*/, char* /*buffer*/,
                           size_t /*size*/, servent** result) {
    *result = nullptr;
    return ENOENT;
}

}  // extern "C"
