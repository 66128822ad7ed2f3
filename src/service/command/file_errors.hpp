#pragma once

// A command that meets a wall of the filesystem says only "No such file or directory" or the like. Its client
// picks such lines out of its errors, and the supervisor, which has the plan, says which wall it was.
// The lines are the command's own words, so they lead to nothing but advice.

#include <deque>

#include "lifecycle/result.hpp"
#include "plan/inside_files.hpp"

namespace agentbox::service {

struct FileError {
    std::string path;  ///< as the command wrote it
    Use use;
};

/// Reads a line in the usual forms of coreutils, the shells, Python, Node and Go.
std::optional<FileError> parse_file_error(std::string_view line);

/// Keeps the last few lines of a stream that `parse_file_error` can read.
class ComplaintFinder {
public:
    void add(std::string_view bytes);
    std::vector<std::string> take();

private:
    std::string unfinished_;
    std::deque<std::string> lines_;
};

struct SandboxFacts {
    const Policy& policy;
    const Host& host;
    const Plan& plan;
    const PlanAdditions& additions;
};

/// Gives a notice and a denial for each of the first few paths that would have worked on the host. `folder`
/// is where the command started. Returns whether a write was among them.
bool explain_file_errors(const std::vector<std::string>& lines, const Path& folder,
                         const SandboxFacts& sandbox, Result& result);

}  // namespace agentbox::service
