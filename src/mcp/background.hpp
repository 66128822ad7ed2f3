#pragma once

#include <map>
#include <memory>

#include "mcp/command.hpp"

namespace agentbox::mcp {

/// One sandbox's background commands, by number. Any thread may use it.
class Background {
public:
    /// Throws if too many are running.
    uint64_t start(const std::string& sandbox, Errand errand);
    /// Throws with the numbers that there are.
    std::shared_ptr<Command> find(uint64_t job);
    /// The model has heard of that one's end.
    void settle(uint64_t job);
    /// Adds a notice for each that has ended unheard.
    void tell_of_endings(News& news);

private:
    struct Job {
        std::shared_ptr<Command> command;
        bool is_settled = false;
    };

    std::mutex mutex_;
    std::map<uint64_t, Job> jobs_;
    uint64_t last_ = 0;
};

}  // namespace agentbox::mcp
