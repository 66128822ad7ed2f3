#pragma once

namespace agentbox {

enum class OnExit { discard, keep, apply };

/// What becomes of the command's writes to a `cow` or `copy` workspace.
struct ChangesPolicy {
    OnExit on_exit = OnExit::discard;
};

}  // namespace agentbox
