#pragma once

#include <optional>
#include <string_view>

namespace agentbox::gate {

enum class Protocol { tls, http, other };

/// What a client speaks, going by its first bytes. Nothing while more are needed to tell.
std::optional<Protocol> recognise(std::string_view first_bytes);

}  // namespace agentbox::gate
