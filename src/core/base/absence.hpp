#pragma once

#include <cerrno>
#include <string_view>

#include "core/base/error.hpp"

namespace agentbox {

/// Whether `error` says that a file is missing or out of reach, and not merely that a call failed.
constexpr bool means_absence(int error) {
    switch (error) {
        case ENOENT:
        case ENOTDIR:
        case ELOOP:
        case ENAMETOOLONG:
        case EACCES:
        case ENXIO:   // a socket
        case ESRCH:   // a process that has ended
        case ESTALE:  // from here on, a mount whose server is gone or which is locked
        case ENOTCONN:
        case EHOSTDOWN:
        case ENODEV:
        case ENOKEY: return true;
        default: return false;
    }
}

/// For a call that has just failed. A secret that we could not see for lack of memory or descriptors would
/// go unmasked, so only absence is excused.
inline void excuse_absence(std::string_view step, std::string_view path = {}) {
    if (!means_absence(errno)) throw SystemError(step, errno, path);
}

}  // namespace agentbox
