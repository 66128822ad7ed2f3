#pragma once

// Any local user, and any web page, can send bytes to a port. So a confined process, the front, speaks HTTP
// and checks the token, and the server hears only from clients that have it. This is all that passes between
// the two. A connection carries one exchange.

#include <string>
#include <variant>
#include <vector>

#include "core/frames.hpp"

namespace agentbox::mcp::http {

constexpr const char* process_name = "agentbox-http";
constexpr size_t longest_body = size_t{16} << 20;
using ExchangeId = uint64_t;

// ---- To the front.

/// Descriptor: the socket that listens.
struct Setup {
    std::string token;
    std::vector<std::string> origins;  ///< that are ours
    void fields(auto& visit) { visit(token, origins); }
};

/// Makes the response a stream of events, if the client takes one. An empty text only keeps it alive.
struct Event {
    ExchangeId id = 0;
    std::string text;
    void fields(auto& visit) { visit(id, text); }
};

/// Ends the exchange.
struct Response {
    ExchangeId id = 0;
    unsigned status = 0;
    std::string text;
    std::string session;
    void fields(auto& visit) { visit(id, status, text, session); }
};

// ---- From the front.

/// With the protocol's headers, each empty if it is missing.
struct Post {
    ExchangeId id = 0;
    std::string body;
    std::string version;
    std::string method;
    std::string name;
    std::string session;
    bool takes_events = false;
    void fields(auto& visit) { visit(id, body, version, method, name, session, takes_events); }
};

/// Before its Response.
struct HangUp {
    ExchangeId id = 0;
    void fields(auto& visit) { visit(id); }
};

using Message = std::variant<Setup, Event, Response, Post, HangUp>;
std::string encode(const Message& message);
Message decode(std::string_view bytes);
using Link = MessageStream<Message, encode, decode>;

}  // namespace agentbox::mcp::http
