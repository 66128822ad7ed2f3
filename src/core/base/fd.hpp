#pragma once

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace agentbox {

/// An owned file descriptor.
class Fd {
public:
    Fd() = default;
    /// Takes a system call's result as it comes; a negative one gives an empty Fd.
    explicit Fd(long descriptor) : descriptor_(static_cast<int>(descriptor)) {}
    Fd(Fd&& other) noexcept : descriptor_(other.release()) {}
    Fd& operator=(Fd&& other) noexcept {
        if (this != &other) {
            reset();
            descriptor_ = other.release();
        }
        return *this;
    }
    ~Fd() { reset(); }

    int get() const { return descriptor_; }
    explicit operator bool() const { return descriptor_ >= 0; }
    int release() { return std::exchange(descriptor_, -1); }

    /// Leaves errno alone, so that a failure can still be read after clean-up.
    void reset() {
        if (descriptor_ < 0) return;
        const int saved = errno;
        ::close(release());
        errno = saved;
    }

private:
    int descriptor_ = -1;
};

}  // namespace agentbox
