#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/error.hpp"

namespace agentbox::service {

enum class Kind { sandbox, pool };

struct Address {
    Kind kind;
    std::string name;
};

/// Nothing was done, since the name is free where it should be taken, or the other way round. That may pass.
class Unavailable : public Error {
public:
    using Error::Error;
};

struct SandboxState {
    uint64_t running = 0;     ///< commands
    uint64_t background = 0;  ///< commands that have ended and left processes behind
    uint64_t peak_memory_bytes = 0;
    uint64_t cpu_microseconds = 0;
};

struct PoolState {
    uint64_t size = 0;
    uint64_t max_size = 0;
    uint64_t target = 0;
    uint64_t warm = 0;
    uint64_t running = 0;
    uint64_t cold_starts = 0;
};

/// What a live sandbox or pool says of itself.
struct Description {
    std::string name;
    std::string id;  ///< empty for a pool
    std::string profile;
    std::string isolation;
    std::string workspace;
    std::string workspace_mode;
    std::string error;       ///< why it does not answer, or why a pool's last warming failed
    std::string last_stale;  ///< why a pool last found a warm sandbox unfit
    int32_t pid = 0;
    int64_t started_at = 0;  ///< seconds since 1970
    uint64_t commands = 0;   ///< so far
    SandboxState sandbox;
    PoolState pool;

    void fields(auto& visit) {
        visit(name, id, profile, isolation, workspace, workspace_mode, error, last_stale, pid, started_at,
              commands, sandbox, pool);
    }
};

std::string to_json(Kind kind, const std::vector<Description>& descriptions);
std::string to_table(Kind kind, const std::vector<Description>& descriptions);

}  // namespace agentbox::service
