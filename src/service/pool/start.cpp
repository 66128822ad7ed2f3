#include <cstring>

#include "service/command/terms.hpp"
#include "service/control/detach.hpp"
#include "service/control/registry.hpp"
#include "service/pool/pool.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

/// Planning needs to know where things are, and the gate its proxies. The rest is the client's to bring.
bool is_of_use_to_a_pool(std::string_view name, const char* value) {
    constexpr std::string_view names[] = {"PATH",    "HOME",    "TMPDIR",     "XDG_*",
                                          "*_PROXY", "*_proxy", "AGENTBOX_ID"};
    return matches_any(names, name) || (value[0] == '/' && access(value, F_OK) == 0);
}

}  // namespace

void forget_callers_variables() {
    char** kept = environ;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const char* equals = std::strchr(*entry, '=');
        if (equals != nullptr && is_of_use_to_a_pool({*entry, equals}, equals + 1)) {
            *kept++ = *entry;
        } else {
            explicit_bzero(*entry, std::strlen(*entry));
        }
    }
    *kept = nullptr;
}

void start_pool(const std::string& name, PoolSize size, const Policy& wanted, const Host& host) {
    constexpr uint64_t most_sandboxes = 256;
    require_valid_name({Kind::pool, name});
    require_no_prompt(wanted);
    if (size.least == 0 || size.least > most_sandboxes)
        fail("--size must lie between 1 and {}", most_sandboxes);
    if (size.most == 0) size.most = std::min(4 * size.least, most_sandboxes);
    if (size.most < size.least || size.most > most_sandboxes)
        fail("--max-size must lie between --size and {}", most_sandboxes);
    if (!wanted.network.published.empty())
        fail("a pool's sandboxes cannot all listen at one port; drop --publish, or use 'agentbox start'");

    // A client's folder says where its command starts, and nothing else.
    Policy policy = wanted;
    if (const auto& here = host.current_folder) {
        std::string& workspace = policy.workspace.path;
        if (!workspace.starts_with('/') && !workspace.starts_with('~'))
            workspace.insert(0, here->str() + '/');
        for (std::string& file : policy.files) file = host.expand(file, *here).str();
    }
    detach([&](control::Link& starter) { run_pool(name, size, policy, host, starter); });
}

}  // namespace agentbox::service
