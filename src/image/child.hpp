#pragma once

#include <array>
#include <functional>

#include "host/host.hpp"

namespace agentbox::image {

/// An executable file on the caller's PATH.
std::optional<Path> find_on_path(const Host& host, std::string_view name);

/// A program that does not outlive this object, or this process.
class Child {
public:
    struct Launch {
        std::vector<std::string> words;
        std::map<std::string, std::string> environment;
        Path folder;
        std::array<int, 3> streams{};   ///< stdin, stdout and stderr; a negative one is /dev/null
        std::function<void()> prepare;  ///< runs last in the new process, and may throw
    };

    explicit Child(const Launch& launch);
    Child(const Child&) = delete;
    ~Child();

    /// Waits for its end, and kills what is left of a process group that it has made.
    bool succeeded();

private:
    pid_t pid_ = 0;
};

/// What the program writes to stdout, if it succeeds. `input` must fit into a pipe.
std::optional<std::string> output_of(Child::Launch launch, std::string_view input = {});

}  // namespace agentbox::image
