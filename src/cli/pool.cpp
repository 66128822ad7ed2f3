#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "host/profile_store.hpp"
#include "service/control/client.hpp"
#include "service/control/start.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using service::Kind;

constexpr std::string_view usage = R"(
Usage: agentbox pool start NAME --size N [OPTIONS]  keep N sandboxes ready
       agentbox pool list [--json]                  list your pools
       agentbox pool stop NAME                      end a pool and its sandboxes

'agentbox run --pool NAME' runs one command in a ready sandbox, which is then destroyed.)";

Syntax syntax_for(std::string_view action) {
    if (action == "list") return {usage, {{"--json", "", "print JSON"}}};
    if (action != "start") return {usage};
    return {usage,
            {{"--size", "N", "how many sandboxes to keep ready"},
             {"--max-size", "N", "how many to keep ready under load (default: four times --size)"}},
            true};
}

uint64_t count_from(const ParsedArguments& parsed, const std::string& flag) {
    const auto count = parse_unsigned(parsed.flags.at(flag));
    if (!count || *count == 0) fail("{} needs a whole number above 0, not '{}'", flag, parsed.flags.at(flag));
    return *count;
}

void start(const ParsedArguments& parsed) {
    if (parsed.operands.size() != 1 || !parsed.has("--size"))
        fail("write 'agentbox pool start NAME --size N [OPTIONS]'");
    service::PoolSize size{count_from(parsed, "--size")};
    if (parsed.has("--max-size")) size.most = count_from(parsed, "--max-size");
    service::forget_callers_variables();
    const Host host = probe_host();
    service::start_pool(parsed.operands.front(), size,
                        build_policy(DiskProfiles(host), parsed.profiles, parsed.settings), host);
}

}  // namespace

int pool_main(Arguments arguments) {
    const bool has_action = !arguments.empty() && !arguments.front().starts_with('-');
    const std::string action = has_action ? arguments.front() : "";
    const ParsedArguments parsed = parse_arguments(syntax_for(action), arguments.subspan(has_action ? 1 : 0));
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (action == "start") {
        start(parsed);
    } else if (action == "list" && parsed.operands.empty()) {
        print((parsed.has("--json") ? service::to_json : service::to_table)(Kind::pool,
                                                                            service::list(Kind::pool)));
    } else if (action == "stop" && parsed.operands.size() == 1) {
        return service::stop({Kind::pool, parsed.operands.front()});
    } else {
        fail("write 'agentbox pool start NAME --size N', 'agentbox pool list' or 'agentbox pool stop NAME'");
    }
    return 0;
}

}  // namespace agentbox
