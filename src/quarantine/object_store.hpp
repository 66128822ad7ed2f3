#pragma once

#include "git/objects.hpp"
#include "host/host.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::quarantine {

/// The objects of a repository that a command could write to. Git unpacks them, in a read-only sandbox of
/// its own, and each is checked against its id. After a few seconds, every object counts as missing.
class ObjectStore {
public:
    /// Starts nothing yet. `host` outlives it.
    ObjectStore(const Host& host, Path git_folder, std::vector<Path> borrowed)
        : host_(host), git_folder_(std::move(git_folder)), borrowed_(std::move(borrowed)) {}
    ObjectStore(const ObjectStore&) = delete;
    ~ObjectStore();

    /// Null if it is missing or forged.
    const std::string* read(const git::ObjectId& id);

private:
    void start();
    std::optional<std::string> ask_for(const git::ObjectId& id);
    bool receive_more();

    const Host& host_;
    Path git_folder_;
    std::vector<Path> borrowed_;                 ///< other repositories' object folders
    std::optional<Clock::time_point> deadline_;  ///< set at the start
    std::optional<pid_t> sandbox_;
    Fd stream_;
    std::string received_;
    size_t bytes_left_ = size_t{64} << 20;
    std::map<git::ObjectId, std::optional<std::string>> objects_;
};

}  // namespace agentbox::quarantine
