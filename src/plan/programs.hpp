#pragma once

// How the kernel and libc get from a command's name to the files that run.

#include "plan/resolve.hpp"

namespace agentbox {

/// The second file that the kernel executes along with a program.
struct Interpreter {
    enum class Kind {
        none,
        script,         ///< named by "#!"
        loader,         ///< named by an ELF header
        unseen_loader,  ///< the same, but the name lies past the bytes that we were given
    };
    Kind kind = Kind::none;
    std::string path;
};
/// `start` is the beginning of a program's file, and may hold anything.
Interpreter interpreter_of(std::string_view start);

inline bool is_executable(const FileInfo& file) {
    return file.kind == FileKind::file && (file.mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
}

/// The paths that execvp tries for `name`, in order. They may hold symlinks and "..".
std::vector<std::string> places_to_search(const std::string& name,
                                          const std::vector<std::string>& environment, const Path& folder);

}  // namespace agentbox
