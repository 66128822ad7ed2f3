#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

namespace agentbox::image {

/// Gives the next bytes, which last until the next call. Empty at the end. Throws.
using Chunks = std::function<std::string_view()>;

/// Reads a borrowed descriptor.
Chunks chunks_of(int file, std::string name);
void drain(const Chunks& chunks);

/// One member of an archive or a folder. Nothing in it is trusted.
struct Entry {
    enum class Kind { file, folder, symlink, hard_link, special };
    std::string name;
    Kind kind = Kind::special;
    std::string link;  ///< what a symlink or a hard link leads to
    mode_t mode = 0;
    uint64_t size = 0;
    time_t modified = 0;
};

using EntrySink = std::function<void(const Entry& entry, const Chunks& content)>;

}  // namespace agentbox::image
