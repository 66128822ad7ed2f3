#pragma once

#include <optional>
#include <string_view>

namespace agentbox::gate {

enum class Protocol { tls, http, http2, other };
enum class HttpVersion { http1, http2 };

/// What a client speaks, going by its first bytes. Nothing while more are needed to tell.
std::optional<Protocol> recognise(std::string_view first_bytes);

}  // namespace agentbox::gate
