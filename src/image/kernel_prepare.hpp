#pragma once

#include "image/kernel_store.hpp"

namespace agentbox::kernel {

constexpr const char* default_package = "linux-image-amd64";

struct Request {
    Path folder;
    bool is_shared = false;
    std::vector<Path> sources;  ///< empty: download `package`
    std::string package;        ///< empty: the successor of the kernel that is there, or else the default one
    bool replaces = false;      ///< even one that has no successor
};

struct Outcome {
    Prepared kernel;
    bool is_new = false;
};

/// Says on stderr what it is doing.
Outcome prepare(const Host& host, const Request& request);

struct Listed {
    std::string scope;  ///< "user" or "system"
    Path folder;
    std::string release;
    std::string error;  ///< why it cannot be used
};

/// The prepared kernels. The first is the one that runs use.
std::vector<Listed> list(const Host& host);

}  // namespace agentbox::kernel
