#pragma once

#include "core/base/error.hpp"

namespace agentbox::gate {

/// The HTTP status by which a failure is told.
enum class Status : unsigned { bad_request = 400, forbidden = 403, head_too_large = 431, bad_gateway = 502 };

/// Why a request or connection goes no further. The sandbox gets to read the text, so it holds
/// nothing that a server sent.
class Failure : public Error {
public:
    Failure(Status http_status, const std::string& text) : Error(text), status(http_status) {}
    Status status;
};

/// A peer is gone.
class Disconnected : public Failure {
public:
    Disconnected() : Failure(Status::bad_gateway, "the connection was cut") {}
};

}  // namespace agentbox::gate
