#include "gate/confined/http/grpc.hpp"

#include <arpa/inet.h>

#include <cstring>
#include <utility>

#include "policy/net_url.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

constexpr size_t prefix_size = 1 + sizeof(uint32_t);
constexpr uint8_t compressed_flag = 0x01;
constexpr uint8_t known_flags = compressed_flag | 0x02 | 0x80;  // the last message in Connect and in gRPC-Web

/// A message's length comes first, so a compressed one is held until it is whole. This is for all streams
/// together.
constexpr size_t most_inflated_bytes = size_t{64} << 20;
size_t inflated_bytes = 0;

/// Without "+proto" and the like, or parameters.
std::string base_type(const Head& head) {
    const std::string type = lower_case(head.get("Content-Type"));
    return type.substr(0, type.find_first_of("+; "));
}

[[noreturn]] void withhold(std::string_view why) {
    throw Failure(Status::bad_gateway, "a gRPC message cannot be searched for secrets: " + std::string(why));
}

}  // namespace

bool is_grpc(const Head& head) {
    return base_type(head) == "application/grpc";
}

bool has_grpc_framing(const Head& head) {
    const std::string type = base_type(head);
    return is_grpc(head) || type == "application/grpc-web" || type == "application/connect";
}

std::vector<Field> grpc_status_of(const Failure& failure) {
    constexpr const char* permission_denied = "7";
    constexpr const char* internal = "13";
    constexpr const char* unavailable = "14";
    const char* code = failure.status == Status::forbidden     ? permission_denied
                       : failure.status == Status::bad_gateway ? unavailable
                                                               : internal;
    return {{"grpc-status", code},
            {"grpc-message", percent_encoded(std::string("agentbox: ") + failure.what())}};
}

bool GrpcScrubber::is_compressed() const {
    return (prefix_[0] & compressed_flag) != 0;
}

std::string GrpcScrubber::take_prefix(std::string_view& input) {
    const std::string_view part = input.substr(0, prefix_size - prefix_.size());
    input.remove_prefix(part.size());
    prefix_ += part;
    if (prefix_.size() < prefix_size) return {};
    // No printable character passes for flags, so no secret can reach across the end of a message.
    if ((static_cast<uint8_t>(prefix_[0]) & ~known_flags) != 0) withhold("its flags are unknown");
    std::memcpy(&left_, &prefix_[1], sizeof left_);
    left_ = ntohl(left_);
    if (is_compressed()) {
        inflater_ = std::make_unique<Inflater>();
        return {};
    }
    // The length may be a secret's first bytes, so it is searched along with the message.
    return scrubber_.feed(prefix_);
}

std::string GrpcScrubber::take(std::string_view& input) {
    std::string output;
    if (prefix_.size() < prefix_size) output = take_prefix(input);
    if (prefix_.size() < prefix_size) return output;
    const std::string_view part = input.substr(0, left_);
    input.remove_prefix(part.size());
    left_ -= static_cast<uint32_t>(part.size());
    if (is_compressed()) {
        inflate(part);
    } else {
        output += scrubber_.feed(part);
    }
    if (left_ > 0) return output;

    std::string rest;
    if (is_compressed()) {
        if (std::exchange(inflater_, nullptr)->is_mid_stream()) withhold("its compression is cut short");
        const uint32_t size = htonl(static_cast<uint32_t>(inflated_.size()));
        prefix_[0] = static_cast<char>(prefix_[0] & ~compressed_flag);
        std::memcpy(&prefix_[1], &size, sizeof size);
        rest = prefix_ + release_inflated();
    }
    prefix_.clear();
    return output + scrubber_.finish(rest);
}

void GrpcScrubber::inflate(std::string_view bytes) {
    inflater_->feed(std::string(bytes));
    for (std::string piece = inflater_->next(); !piece.empty(); piece = inflater_->next()) {
        if (inflated_bytes + piece.size() > most_inflated_bytes) withhold("it inflates to over 64 MiB");
        inflated_bytes += piece.size();
        inflated_ += piece;
    }
}

std::string GrpcScrubber::release_inflated() {
    inflated_bytes -= inflated_.size();
    return std::exchange(inflated_, {});
}

}  // namespace agentbox::gate
