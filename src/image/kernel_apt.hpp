#pragma once

#include "host/host.hpp"

namespace agentbox::kernel {

/// What apt's lists have for a package such as linux-image-amd64, which holds nothing itself.
struct Candidate {
    std::vector<std::string> packages;  ///< the one asked for, and those with the kernel and its modules
    std::string release;                ///< by their names; empty if they do not tell
    std::string version;
};

/// Both find apt on the host's PATH, and throw with the remedy.
Candidate find_candidate(const Host& host, const std::string& package);
/// Gives the .deb files. apt checks each against its signed lists.
std::vector<Path> download(const Host& host, const Candidate& candidate, const Path& folder);

}  // namespace agentbox::kernel
