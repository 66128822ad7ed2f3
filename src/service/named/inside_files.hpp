#pragma once

// Files are read and written by agentbox's copy inside the sandbox, started like any other command. So it
// sees the masks and mounts that they see, no symlink can lead it to the host, and its writes count against
// the limits.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lifecycle/result.hpp"

namespace agentbox {

/// Its exit code where the sandbox's rules or a file's mode refused.
constexpr int exit_file_denied = 13;

/// Prints the file's size on a line, then up to `length` bytes.
std::vector<std::string> reading_command(const std::string& program, const std::string& path, uint64_t offset,
                                         uint64_t length);
/// Takes `size` bytes from stdin.
std::vector<std::string> writing_command(const std::string& program, const std::string& path, uint64_t size);
/// Takes what `pack_import` writes from stdin.
std::vector<std::string> unpacking_command(const std::string& program, const std::string& path,
                                           bool may_go_into);

/// Why one of these failed, from its captured result.
std::string failure_of_inside_command(const Result& result);

/// Given what follows `agentbox cp`.
bool is_inside_command(std::span<const std::string> arguments);
int run_inside_command(std::span<const std::string> arguments);

}  // namespace agentbox
