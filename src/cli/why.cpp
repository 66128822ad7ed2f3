#include "explain/why.hpp"

#include <boost/json.hpp>

#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "host/profile_store.hpp"
#include "packages/registries.hpp"
#include "ssh/supervisor/routes.hpp"
#include "sys/json_text.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

constexpr std::string_view usage = R"(
Usage: agentbox why [OPTIONS] --path PATH
       agentbox why [OPTIONS] --url URL [--method METHOD]

Says whether 'agentbox run OPTIONS' could read the host's PATH or reach URL, and by which rule.
Starts no sandbox and opens no connection. Exits 0 for allowed, and 1 for denied.)";

json::value text_or_null(const std::string& bytes) {
    return bytes.empty() ? json::value() : json::value(valid_utf8(bytes));
}

std::string to_json(const Explanation& answer) {
    return json_text(json::object{{"schema", 1},
                                  {"allowed", answer.is_allowed},
                                  {"target", valid_utf8(answer.target)},
                                  {"inside", text_or_null(answer.inside ? answer.inside->str() : "")},
                                  {"reason", valid_utf8(answer.reason)},
                                  {"rule", valid_utf8(answer.rule)},
                                  {"layer", valid_utf8(answer.layer)},
                                  {"hint", text_or_null(answer.hint)}}) +
           '\n';
}

std::string to_lines(const Explanation& answer) {
    std::string lines =
        fmt::format("{}: {}\n", answer.is_allowed ? "allowed" : "denied", printable(answer.target));
    for (const auto& [label, text] : {std::pair("reason:", answer.reason), std::pair("rule:", answer.rule),
                                      std::pair("layer:", answer.layer), std::pair("hint:", answer.hint)}) {
        if (!text.empty()) lines += fmt::format("  {:<8}{}\n", label, printable(text));
    }
    return lines;
}

}  // namespace

int why_main(Arguments arguments) {
    const ParsedArguments parsed =
        parse_arguments({usage,
                         {{"--path", "PATH", "ask about a file or folder of the host"},
                          {"--url", "URL", "ask about an http or https request"},
                          {"--method", "METHOD", "the request's method; GET by default"},
                          {"--json", "", "print JSON"}},
                         true},
                        arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (parsed.has("--path") == parsed.has("--url") || !parsed.operands.empty())
        fail(
            "ask one question; write 'agentbox why [OPTIONS] --path PATH' or 'agentbox why [OPTIONS] --url "
            "URL'");
    if (parsed.has("--path") && parsed.has("--method")) fail("--method goes with --url; remove it");

    const Host host = probe_host();
    PlanAdditions unused;
    Policy policy = packages::with_registries(
        build_policy(DiskProfiles(host), parsed.profiles, parsed.settings), host, unused);
    if (parsed.has("--url")) ssh::add_routes(policy, host);
    const Explanation answer =
        parsed.has("--path") ? why_path(policy, host, parsed.flags.at("--path"))
                             : why_url(policy, parsed.has("--method") ? parsed.flags.at("--method") : "GET",
                                       parsed.flags.at("--url"));
    print(parsed.has("--json") ? to_json(answer) : to_lines(answer));
    return answer.is_allowed ? 0 : 1;
}

}  // namespace agentbox
