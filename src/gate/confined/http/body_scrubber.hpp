#pragma once

#include <optional>

#include "gate/confined/http/grpc.hpp"

namespace agentbox::gate {

/// Scrubs the body of a response, through its compression and its framing, a bounded piece at a time.
class BodyScrubber {
public:
    /// Removes from `response` the encoding that it undoes. Throws a Failure at one that it cannot.
    BodyScrubber(const Substitutions& substitutions, Head& response, bool has_length);

    /// True if as many bytes come out as go in.
    bool keeps_length() const { return keeps_length_; }
    /// Only once `next` has run dry.
    void feed(std::string bytes);
    /// Nothing when it needs more. Throws a Failure.
    std::optional<std::string> next();
    /// What was held back. Throws Disconnected if the body is cut short.
    std::string finish();

private:
    std::unique_ptr<Inflater> inflater_;
    std::unique_ptr<GrpcScrubber> messages_;
    bool keeps_length_;
    Scrubber scrubber_;
    std::string plain_;
    std::string_view unread_;  ///< of `plain_`
};

}  // namespace agentbox::gate
