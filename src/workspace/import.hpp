#pragma once

// `agentbox cp` into a sandbox. The host only reads: agentbox's copy inside does the writing, with the
// command's own rights and limits.

#include "plan/plan.hpp"
#include "workspace/tree.hpp"

namespace agentbox {

struct Import {
    Path folder;      ///< free of symlinks
    Changes entries;  ///< by their paths in `folder`; the first is the source, and holds the others
    std::vector<std::string> notices;
};

/// What of the host's `source` may go in: not what the sandbox has masked, and no key store. Throws.
Import plan_import(const std::string& source, const Plan& plan, const Policy& policy, const Host& host);

/// Writes the manifest behind its length, then each file's bytes. Throws.
void pack_import(const Tree& folder, const std::string& manifest, int stream);
/// Inside the sandbox: makes the source's copy at `destination`, or in it if that is a folder and
/// `may_go_into` allows. Throws.
void unpack_import(int stream, const std::string& destination, bool may_go_into);

/// Gives the file at `path` the next `size` bytes of `stream`; where its folder allows, all or none of them.
/// Missing folders are made, and `mode` is for a new file. Throws.
void fill_file(const std::string& path, int stream, uint64_t size, mode_t mode);

}  // namespace agentbox
