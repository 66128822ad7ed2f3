#pragma once

#include "image/registry_settings.hpp"

namespace agentbox::image {

/// A containers-auth.json(5) with only the caller's logins for `settings.hosts`. Credential helpers are the
/// caller's own programs and need the caller's keys, so they run here, unconfined. They learn only a host's
/// name.
std::string logins_for(const Host& host, const RegistrySettings& settings);

}  // namespace agentbox::image
