#pragma once

#include "lifecycle/observer.hpp"

namespace agentbox {

// The arguments outlive each observer.

/// Writes what later plans will read: the plan's records, and when each host folder was writable.
std::unique_ptr<Observer> make_project_records(const Policy& policy, const Host& host);
/// Covers what the host replaces or adds during the run.
std::unique_ptr<Observer> make_cover_renewer(const Policy& policy, const Host& host);
/// Tells when the command has read a masked file.
std::unique_ptr<Observer> make_mask_read_reporter();
/// Tells when the command refers to a variable of the caller's that it does not get.
std::unique_ptr<Observer> make_withheld_variable_reporter(const Host& host);

}  // namespace agentbox
