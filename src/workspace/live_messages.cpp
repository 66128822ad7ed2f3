#include "workspace/live_messages.hpp"

#include <sys/socket.h>

#include <array>
#include <boost/json.hpp>

#include "core/base/error.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

// A supervisor may outlive an upgrade of its clients.
constexpr int version = 1;
constexpr std::array<std::string_view, 5> kind_names{"list", "diff", "apply", "copy_out", "copy_in"};

[[noreturn]] void fail_for_hang_up() {
    fail("the sandbox ended before it answered; see `agentbox ps`");
}

void send_line(int connection, json::object object) {
    object["version"] = version;
    const std::string line = json::serialize(object) + '\n';
    for (std::string_view rest = line; !rest.empty();) {
        const ssize_t count =
            retry_on_eintr([&] { return send(connection, rest.data(), rest.size(), MSG_NOSIGNAL); });
        if (count < 0) fail_for_hang_up();
        rest.remove_prefix(count);
    }
}

template <typename Decode>
auto receive_line(int connection, Decode decode) {
    std::string line;
    for (std::array<char, 16384> block{}; !line.ends_with('\n');) {
        const ssize_t count = retry_on_eintr([&] { return recv(connection, block.data(), block.size(), 0); });
        if (count <= 0) fail_for_hang_up();
        line.append(block.data(), count);
    }
    try {
        json::parse_options options;
        options.allow_invalid_utf8 = true;  // names keep their bytes
        const json::value message = json::parse(line, {}, options);
        if (message.at("version") != version) throw std::out_of_range("version");
        return decode(message.as_object());
    } catch (const std::exception&) {
        fail("the sandbox was started by another version of agentbox; use that one, or stop it");
    }
}

std::string text_of(const json::value& value) {
    return std::string(std::string_view(value.as_string()));
}

}  // namespace

void send_request(int connection, const LiveRequest& request) {
    send_line(connection, {{"kind", kind_names.at(static_cast<size_t>(request.kind))},
                           {"inside", request.inside},
                           {"on_host", request.on_host},
                           {"is_for_tenant", request.is_for_tenant}});
}

LiveRequest receive_request(int connection) {
    return receive_line(connection, [](const json::object& object) {
        const auto* kind = std::find(kind_names.begin(), kind_names.end(), text_of(object.at("kind")));
        if (kind == kind_names.end()) throw std::out_of_range("kind");
        const json::value* is_for_tenant = object.if_contains("is_for_tenant");
        return LiveRequest{static_cast<LiveRequest::Kind>(kind - kind_names.begin()),
                           text_of(object.at("inside")), text_of(object.at("on_host")),
                           is_for_tenant != nullptr && is_for_tenant->as_bool()};
    });
}

void send_reply(int connection, const LiveReply& reply) {
    json::object object{{"manifest", reply.manifest},
                        {"folder", reply.folder},
                        {"program", reply.program},
                        {"notices", json::array(reply.notices.begin(), reply.notices.end())},
                        {"is_whole", reply.is_whole}};
    if (reply.error) object["error"] = *reply.error;
    send_line(connection, std::move(object));
}

LiveReply receive_reply(int connection) {
    return receive_line(connection, [](const json::object& object) {
        LiveReply reply{.manifest = text_of(object.at("manifest")),
                        .folder = text_of(object.at("folder")),
                        .program = text_of(object.at("program")),
                        .is_whole = object.at("is_whole").as_bool()};
        for (const json::value& line : object.at("notices").as_array())
            reply.notices.push_back(text_of(line));
        if (const json::value* error = object.if_contains("error")) reply.error = text_of(*error);
        return reply;
    });
}

void wait_for_hang_up(int connection) {
    char unused = 0;
    while (retry_on_eintr([&] { return recv(connection, &unused, 1, 0); }) > 0) {
    }
}

}  // namespace agentbox
