#include "workspace/own_run.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include "core/base/argv.hpp"
#include "sys/text.hpp"

namespace agentbox {

pid_t start_own_run(const std::vector<std::string>& arguments, const Host& host, std::optional<int> input,
                    int output) {
    std::vector<std::string> variables;
    variables.reserve(host.environment.size());
    for (const auto& [name, value] : host.environment) variables.push_back(fmt::format("{}={}", name, value));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (input) {
        posix_spawn_file_actions_adddup2(&actions, *input, STDIN_FILENO);
    } else {
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    }
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child = -1;
    const int error = posix_spawn(&child, "/proc/self/exe", &actions, nullptr, to_pointers(arguments).data(),
                                  to_pointers(variables).data());
    posix_spawn_file_actions_destroy(&actions);
    errno = error;
    return error == 0 ? child : -1;
}

}  // namespace agentbox
