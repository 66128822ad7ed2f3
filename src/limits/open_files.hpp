#pragma once

#include <map>

#include "sys/processes.hpp"

namespace agentbox {

/// Files that take up room but have no name, found among the descriptors of a process tree.
struct NamelessFiles {
    std::map<ino_t, uint64_t> in_memory;  ///< memfds, with their bytes
    std::map<ino_t, uint64_t> on_disk;    ///< deleted files on the scratch device
    bool is_complete = true;              ///< false if there were too many descriptors to look at
};

NamelessFiles find_nameless_files(const std::vector<ProcessEntry>& tree, std::optional<dev_t> scratch_device);
uint64_t total_bytes(const std::map<ino_t, uint64_t>& files);

}  // namespace agentbox
