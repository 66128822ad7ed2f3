#pragma once

namespace agentbox {

// These concern the calling thread alone.

/// Whether `capability` is in the effective set. Throws if that cannot be read.
bool holds_capability(int capability);
/// Empties every set but the bounding one. Like a system call, gives -1 and sets errno if it cannot.
long shed_capabilities();

}  // namespace agentbox
