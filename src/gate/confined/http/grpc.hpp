#pragma once

// What the gate knows of gRPC: how a call is told of a failure, and how its messages are framed. See
// PROTOCOL-HTTP2.md in gRPC's repository.

#include <cstdint>
#include <memory>

#include "gate/confined/failure.hpp"
#include "gate/confined/http/head.hpp"
#include "gate/confined/http/inflater.hpp"
#include "gate/confined/http/scrubber.hpp"

namespace agentbox::gate {

bool is_grpc(const Head& head);
/// True for gRPC, gRPC-Web and Connect's streams, which all put flags and a length before each message.
bool has_grpc_framing(const Head& head);
/// The trailers that end a call with `failure`.
std::vector<Field> grpc_status_of(const Failure& failure);

/// Scrubs such a body. Protocol buffers hold lengths at every depth, so a replacement keeps the size of what
/// it hides. The end of a message is never held back, since its reader may have to answer before more comes.
class GrpcScrubber {
public:
    explicit GrpcScrubber(const Substitutions& substitutions)
        : scrubber_(substitutions, Scrubber::Length::kept) {}
    GrpcScrubber(const GrpcScrubber&) = delete;
    GrpcScrubber& operator=(const GrpcScrubber&) = delete;
    ~GrpcScrubber() { release_inflated(); }

    /// Takes one message at most off the front of `input`, and gives what can be passed on. A compressed
    /// message comes out inflated. Throws a Failure at what cannot be searched.
    std::string take(std::string_view& input);
    bool is_mid_message() const { return !prefix_.empty(); }

private:
    std::string take_prefix(std::string_view& input);
    void inflate(std::string_view bytes);
    std::string release_inflated();
    bool is_compressed() const;

    Scrubber scrubber_;
    std::string prefix_;
    uint32_t left_ = 0;
    std::unique_ptr<Inflater> inflater_;
    std::string inflated_;
};

}  // namespace agentbox::gate
