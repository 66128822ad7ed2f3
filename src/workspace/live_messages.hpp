#pragma once

// What `agentbox cp` and `agentbox changes` ask of a living sandbox's supervisor: one line of JSON each way.

#include <optional>
#include <string>
#include <vector>

namespace agentbox {

struct LiveRequest {
    enum class Kind {
        list,      ///< the changes, without their content
        diff,      ///< a snapshot, which lasts until the client hangs up
        apply,     ///< the same; what the client removes from it counts as applied
        copy_out,  ///< from `inside` to `on_host`
        copy_in,   ///< what of `on_host` may go in
    };
    Kind kind = Kind::list;
    std::string inside;
    std::string on_host;         ///< absolute, with its ending as written
    bool is_for_tenant = false;  ///< the answer must hold nothing that a command inside could not read
};

struct LiveReply {
    std::optional<std::string> error;
    std::string manifest;  ///< for list and copy_in
    std::string folder;    ///< on the host: the snapshot, or where the paths of copy_in start
    std::string program;   ///< for copy_in: agentbox's copy inside
    std::vector<std::string> notices;
    bool is_whole = true;  ///< false if a copy leaves something out
};

// These block, and throw if the other end is gone.
void send_request(int connection, const LiveRequest& request);
LiveRequest receive_request(int connection);
void send_reply(int connection, const LiveReply& reply);
LiveReply receive_reply(int connection);

/// Returns once the other end has hung up.
void wait_for_hang_up(int connection);

}  // namespace agentbox
