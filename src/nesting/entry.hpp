#pragma once

#include "nesting/keeper.hpp"

namespace agentbox::nesting {

/// A fresh agentbox is started under this name for each connection from the command.
constexpr const char* entry_name = "agentbox-nest";

/// In a process that was started under that name: enters the sandbox, gives up all that the command lacks,
/// and leaves a keeper there, which calls `run` once. Never returns.
[[noreturn]] void enter(RunCommand run);

}  // namespace agentbox::nesting
