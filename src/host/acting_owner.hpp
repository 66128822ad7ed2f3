#pragma once

#include <sys/fsuid.h>

#include "host/host.hpp"

namespace agentbox {

/// Has this thread reach and create files as `owner` for a while. The scratch space takes files from the
/// sandbox's user alone, and for a root caller that is another one.
class ActingOwner {
public:
    explicit ActingOwner(Owner owner)
        : before_{static_cast<uid_t>(setfsuid(owner.uid)), static_cast<gid_t>(setfsgid(owner.gid))} {}
    ActingOwner(const ActingOwner&) = delete;
    ~ActingOwner() {
        setfsuid(before_.uid);
        setfsgid(before_.gid);
    }

private:
    Owner before_;
};

}  // namespace agentbox
