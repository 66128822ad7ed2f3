#pragma once

#include <cstdint>
#include <string_view>

namespace agentbox {

/// Whether a zip entry, or a stream of gzip, zstd, xz or bzip2, starts anywhere in `bytes`.
bool has_packed_data(std::string_view bytes);

/// Looks for a mask's placeholder in compressed data, and in what that holds in turn. It goes by each
/// stream's signature, so the container does not matter: a jar, a wheel, a tarball or a Debian package.
/// It parses hostile bytes, and so belongs in a confined process.
class PlaceholderSearch {
public:
    /// All searches together may read and unpack this many bytes.
    explicit PlaceholderSearch(uint64_t budget) : budget_(budget) {}

    /// Throws once the budget is spent.
    bool finds_in(std::string_view bytes, int depth = 0);

private:
    void spend(uint64_t bytes);

    uint64_t budget_;
};

}  // namespace agentbox
