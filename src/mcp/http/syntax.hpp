#pragma once

// HTTP as bytes, with no input or output. Only syntax.cpp includes Beast.

#include <memory>
#include <optional>

#include "core/base/error.hpp"
#include "mcp/http/messages.hpp"

namespace agentbox::mcp::http {

struct Refusal : Error {
    Refusal(unsigned its_status, const std::string& reason) : Error(reason), status(its_status) {}

    unsigned status;
};

/// Reads one request, and none of its body until the header has shown the token.
class RequestReader {
public:
    /// The setup outlives it.
    explicit RequestReader(const Setup& setup);
    RequestReader(const RequestReader&) = delete;
    ~RequestReader();

    /// Gives the request once it is whole. Throws a Refusal.
    std::optional<Post> feed(std::string_view bytes);
    bool is_admitted() const { return is_admitted_; }
    /// True once, if the client waits to be told to go on.
    bool take_expectation();

private:
    struct Parser;
    void admit();

    const Setup& setup_;
    std::unique_ptr<Parser> parser_;
    std::string unread_;
    bool is_admitted_ = false;
    bool expects_continue_ = false;
};

std::string format_response(unsigned status, const std::string& json, const std::string& session = {});
std::string format_refusal(const Refusal& refusal);
std::string format_continue();
std::string format_start_of_events();
std::string format_event(const std::string& json);

}  // namespace agentbox::mcp::http
