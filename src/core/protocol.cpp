#include "core/protocol.hpp"

#include "core/spec_wire.hpp"

namespace agentbox::protocol {

SetupFailed SetupFailed::from(const std::exception& error, JobId job) {
    const auto* call = dynamic_cast<const SystemError*>(&error);
    if (call == nullptr) return {.action = error.what(), .job = job};
    return {call->action, call->code, call->path, job, call->step};
}

void SetupFailed::rethrow() const {
    if (error == 0) throw Error(action);
    throw SystemError({action, step}, error, path);
}

JobId job_of(const Message& message) {
    return std::visit(
        [](const auto& body) {
            if constexpr (requires { body.job; }) return body.job;
            return sole_job;
        },
        message);
}

std::string encode(const Message& message) {
    return wire::encode(message);
}

Message decode(std::string_view bytes) {
    return wire::decode<Message>(bytes, "the sandbox's init");
}

}  // namespace agentbox::protocol
