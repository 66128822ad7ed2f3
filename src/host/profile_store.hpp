#pragma once

#include "host/host.hpp"
#include "policy/layers.hpp"

namespace agentbox {

/// The profiles on disk: the user's, then the system's.
class DiskProfiles final : public ProfileStore {
public:
    explicit DiskProfiles(const Host& host) : host_(host) {}

    std::map<std::string, std::string> installed() const override;
    std::string read(const std::string& path) const override;

private:
    const Host& host_;
};

}  // namespace agentbox
