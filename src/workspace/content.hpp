#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/base/fd.hpp"

namespace agentbox {

/// A file's bytes: a stretch of an open file, which it borrows. Reading throws if they are not all there.
struct Content {
    int file = -1;
    uint64_t offset = 0;
    uint64_t size = 0;

    /// The first `most` bytes.
    std::string read(uint64_t most = UINT64_MAX) const;
    void for_each_block(const std::function<void(std::string_view)>& consume) const;
    /// False also if either ends early.
    bool equals(const Content& other) const;
    /// Makes these bytes the end of `destination`, from `at` on, with holes for blocks of zeros.
    /// False, with errno set, if they cannot be read or written.
    bool copy_to(int destination, uint64_t at) const;
};

/// A file of our own that holds `bytes`.
Fd memory_file(std::string_view bytes);

/// Brings files and folders to the disk: one by one while they are few, then a filesystem at a time.
class Flusher {
public:
    void add(int descriptor);
    void finish();

private:
    size_t flushed_singly_ = 0;
    std::map<dev_t, Fd> filesystems_;
};

}  // namespace agentbox
