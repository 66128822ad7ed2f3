#pragma once

#include <zlib.h>

#include <string>

namespace agentbox::gate {

/// Undoes gzip or deflate a piece at a time, so that a small input cannot make a large buffer.
class Inflater {
public:
    Inflater();
    Inflater(const Inflater&) = delete;
    Inflater& operator=(const Inflater&) = delete;
    ~Inflater() { inflateEnd(&stream_); }

    /// Only once `next` has run dry.
    void feed(std::string bytes);
    /// Empty when it needs more. Throws a Failure at damaged input.
    std::string next();
    bool is_mid_stream() const { return stream_.total_in > 0; }

private:
    z_stream stream_{};
    std::string input_;
};

}  // namespace agentbox::gate
