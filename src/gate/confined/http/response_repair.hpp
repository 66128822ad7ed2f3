#pragma once

#include <cstdint>

#include "gate/confined/http/head.hpp"

namespace agentbox::gate {

/// Rewrites a sloppy HTTP/1 response, of the kinds that curl accepts, into what the strict parser takes: no
/// reason phrase, lines that end in a bare LF, odd fields, two framings at once, padded chunk sizes.
///
/// The gate frames every response anew, so its client cannot come to read one differently. Requests get no
/// such lenience.
class ResponseRepair {
public:
    /// `may_have_body` is false for the response to HEAD or CONNECT.
    explicit ResponseRepair(bool may_have_body) : may_have_body_(may_have_body) {}

    /// What follows the response, or cannot be repaired, passes unchanged. Throws a Failure if lines grow too
    /// long.
    std::string feed(std::string_view bytes);

private:
    enum class Part { status_line, fields, chunk_size, chunk, chunk_end, trailers, rest };

    std::string take_line(std::string_view line);
    std::string take_status_line(std::string_view line);
    std::string take_chunk_size(std::string_view line);
    void take_field(std::string_view line);
    std::string end_head();
    std::string end_fields();

    bool may_have_body_;
    Part part_ = Part::status_line;
    std::string line_;
    size_t held_bytes_ = 0;
    Head head_;
    uint64_t chunk_left_ = 0;
};

}  // namespace agentbox::gate
