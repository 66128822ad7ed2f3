#include <boost/json.hpp>

#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "explain/learn.hpp"
#include "host/profile_store.hpp"
#include "lifecycle/result.hpp"
#include "seccomp/filters.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

constexpr std::string_view usage = R"(
Usage: agentbox profile list
       agentbox profile show [OPTIONS] [NAME...]   the policy that 'run' would enforce, as TOML
       agentbox profile check FILE...
       agentbox profile learn [OPTIONS] -- COMMAND [ARG...]   the smallest profile under which COMMAND works)";

struct ToJson {
    json::value operator()(bool value) const { return value; }
    json::value operator()(const std::string& value) const { return json::string(valid_utf8(value)); }
    json::value operator()(const Record& record) const {
        json::object object;
        for (const auto& [name, value] : record) object[valid_utf8(name)] = (*this)(value);
        return object;
    }
    template <typename Item>
    json::value operator()(const std::vector<Item>& items) const {
        json::array array;
        for (const Item& item : items) array.push_back((*this)(item));
        return array;
    }
};

int list(const DiskProfiles& store, bool as_json) {
    std::vector<Record> rows;
    const auto add = [&](std::string_view name, const std::string& source, std::string description) {
        rows.push_back(
            {{"name", std::string(name)}, {"source", source}, {"description", std::move(description)}});
    };
    for (const auto& [name, text] : builtin_profiles())
        add(name, "built-in", parse_profile(text, std::string(name)).description);
    for (const auto& installed : store.installed()) {
        const std::string& path = installed.second;
        if (is_level(installed.first)) {
            notice(fmt::format("{} is not used, because a built-in profile has its name; rename it", path));
            continue;
        }
        std::erase_if(rows, [&](const Record& row) { return row.at("name") == installed.first; });
        try {
            add(installed.first, path, parse_profile(store.read(path), path).description);
        } catch (const Error& error) {
            add(installed.first, path, fmt::format("(broken: {})", error.what()));
        }
    }
    if (as_json) {
        print(json::serialize(ToJson()(rows)) + '\n');
        return 0;
    }
    for (const Record& row : rows) {
        const std::string& source = row.at("source");
        print(printable(fmt::format("{:<10} {}{}", row.at("name"), row.at("description"),
                                    source == "built-in" ? "" : fmt::format(" [{}]", source))) +
              '\n');
    }
    return 0;
}

int show(const DiskProfiles& store, const ParsedArguments& parsed) {
    std::vector<std::string> profiles = parsed.profiles;
    profiles.insert(profiles.end(), parsed.operands.begin(), parsed.operands.end());
    const Policy policy = build_policy(store, profiles, parsed.settings);
    seccomp::make_filters({policy.syscalls});
    if (!parsed.has("--json")) {
        print(to_toml(policy));
        return 0;
    }
    json::object top{{"version", profile_format_version}};
    for (const Option& option : options()) {
        const auto parts = split(option.key, '.');
        json::object& section =
            parts.size() == 1 ? top : top.emplace(parts.front(), json::object()).first->value().as_object();
        section[parts.back()] = std::visit(ToJson(), option.binding.show(policy));
    }
    print(json::serialize(top) + '\n');
    return 0;
}

int check_files(const DiskProfiles& store, const ParsedArguments& parsed) {
    if (parsed.operands.empty()) fail("nothing to check; write 'agentbox profile check FILE'");
    json::array errors;
    for (const std::string& file : parsed.operands) {
        try {
            const bool is_bare_file = file.find('/') == std::string::npos && access(file.c_str(), F_OK) == 0;
            seccomp::make_filters(
                {build_policy(store, {is_bare_file && !file.ends_with(".toml") ? "./" + file : file}, {})
                     .syscalls});
            if (!parsed.has("--json")) print(printable(file) + ": ok\n");
        } catch (const Error& error) {
            notice(error.what());
            errors.emplace_back(valid_utf8(error.what()));
        }
    }
    if (parsed.has("--json"))
        print(json::serialize(json::object{{"ok", errors.empty()}, {"errors", errors}}) + '\n');
    return errors.empty() ? 0 : exit_code::refused;
}

int learn(const DiskProfiles& store, const Host& host, const ParsedArguments& parsed) {
    if (parsed.operands.empty())
        fail("no command to learn from; write 'agentbox profile learn [OPTIONS] -- COMMAND'");
    const Policy policy = build_policy(store, parsed.profiles, parsed.settings);
    const Lesson lesson = learn_grants(policy, host, parsed.operands);
    const std::string profile = write_profile(store, parsed.profiles, policy, parsed.operands, lesson);
    if (parsed.has("--json")) {
        std::vector<Record> grants;
        for (const Proposal& grant : lesson.grants)
            grants.push_back({{"key", grant.flag.setting().key},
                              {"value", grant.flag.argument},
                              {"reason", grant.reason}});
        print(json::serialize(json::object{{"schema", 1},
                                           {"works", lesson.works},
                                           {"runs", lesson.runs},
                                           {"grants", ToJson()(grants)},
                                           {"profile", ToJson()(profile)}}) +
              '\n');
    } else {
        print(profile);
    }
    return lesson.works ? 0 : 1;
}

}  // namespace

int profile_main(Arguments arguments) {
    const bool has_action = !arguments.empty() && !arguments.front().starts_with('-');
    const std::string action = has_action ? arguments.front() : "";
    const ParsedArguments parsed = parse_arguments(
        {usage, {{"--json", "", "print JSON"}}, action == "show" || action == "learn", action == "learn"},
        arguments.subspan(has_action ? 1 : 0));
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    const Host host = probe_host();
    const DiskProfiles store(host);
    if (action == "show") return show(store, parsed);
    if (action == "learn") return learn(store, host, parsed);
    if (action == "check") return check_files(store, parsed);
    if (action == "list" && parsed.operands.empty()) return list(store, parsed.has("--json"));
    fail("write 'agentbox profile' and then list, show, check or learn; see 'agentbox profile --help'");
}

}  // namespace agentbox
