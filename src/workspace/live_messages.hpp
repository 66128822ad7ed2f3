#pragma once

// What `agentbox cp` and `agentbox changes` ask of a living sandbox's supervisor.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/frames.hpp"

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
    std::string on_host;        ///< absolute, with its ending as written
    bool is_for_agent = false;  ///< the answer must hold nothing that a command inside could not read
    // For diff: what the user is shown, as written.
    bool is_review = false;
    std::vector<std::string> named;
    std::vector<std::string> excluded;

    void fields(auto& visit) { visit(kind, inside, on_host, is_for_agent, is_review, named, excluded); }
};

struct LiveReply {
    std::optional<std::string> error;
    std::string manifest;  ///< for list and copy_in
    std::string folder;    ///< on the host: the snapshot, or where the paths of copy_in start
    std::string program;   ///< for copy_in: agentbox's copy inside
    std::vector<std::string> notices;
    bool is_whole = true;                 ///< false if a copy leaves something out
    std::vector<std::string> unreviewed;  ///< for apply: the paths that are no longer as a diff showed them

    void fields(auto& visit) { visit(error, manifest, folder, program, notices, is_whole, unreviewed); }
};

/// Either end of a connection. Each call blocks, and throws if the other end is gone.
class LiveLink {
public:
    /// Borrows `connection`.
    explicit LiveLink(int connection);

    void send(LiveRequest request) { send_message(std::move(request)); }
    void send(LiveReply reply) { send_message(std::move(reply)); }
    LiveRequest receive_request() { return std::get<LiveRequest>(receive_message()); }
    LiveReply receive_reply() { return std::get<LiveReply>(receive_message()); }
    void wait_for_hang_up() { stream_.wait_and_receive(); }

private:
    using Message = std::variant<LiveRequest, LiveReply>;
    static std::string encode(const Message& message);
    static Message decode(std::string_view bytes);
    void send_message(const Message& message) const;
    Message receive_message();

    MessageStream<Message, encode, decode> stream_;
};

}  // namespace agentbox
