#pragma once

#include "plan/draft.hpp"

namespace agentbox {

/// For a Landlock that cannot refuse the host's unix sockets in the folders that are bound inside. Asks for
/// the socket proxy. Where there can be none, or only system folders are bound, masks the live sockets that
/// it finds. Comes after plan_covers.
void keep_out_host_sockets(Draft& draft);

}  // namespace agentbox
