#pragma once

#include "lifecycle/observer.hpp"

namespace agentbox {

/// Brings the copies of the user's settings in a lasting HOME up to date. Null without such a HOME.
std::unique_ptr<Observer> make_home_files(const Policy& policy, const Host& host);

}  // namespace agentbox
