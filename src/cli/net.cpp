#include <boost/json.hpp>
#include <thread>

#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "gate/supervisor/live/socket.hpp"
#include "service/control/client.hpp"
#include "sys/json_text.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;
namespace live = gate::live;
using Verb = live::Question::Action;
using Row = std::vector<std::string>;

constexpr int schema_version = 1;

constexpr std::string_view usage =
    "Usage: agentbox net list                         list the running sandboxes, with their ids\n"
    "       agentbox net list ID                      list the rules of one\n"
    "       agentbox net allow ID RULE                allow a destination from now on\n"
    "       agentbox net deny ID RULE                 deny one, and cut its open connections\n"
    "       agentbox net publish ID HOSTPORT[:PORT]   publish a port on the host's loopback\n"
    "\n"
    "ID is a sandbox's name, a running run's id, or a prefix of one. RULE is as for --allow-net.";

Verb read_action(const std::vector<std::string>& operands) {
    std::vector<std::string_view> names;
    for (const Verb each : {Verb::list, Verb::allow, Verb::deny, Verb::publish})
        names.push_back(live::name_of(each));
    if (operands.empty()) fail("net needs one of {}; see `agentbox net --help`", fmt::join(names, ", "));
    const std::string& word = operands.front();
    if (!contains(names, word)) fail("unknown action '{}'; did you mean '{}'?", word, nearest(word, names));
    const auto action = static_cast<Verb>(std::find(names.begin(), names.end(), word) - names.begin());
    if (action == Verb::list && operands.size() > 2) fail("write 'agentbox net list [ID]'");
    if (action != Verb::list && operands.size() != 3) {
        fail("write 'agentbox net {} ID {}'; 'agentbox net list' shows the ids", word,
             action == Verb::publish ? "HOSTPORT[:PORT]" : "RULE");
    }
    return action;
}

live::State ask(const Host& host, const std::string& given, const live::Question& question) {
    const std::optional<service::Description> named = service::find_sandbox(given);
    const std::string prefix = named ? named->id : given;
    // A run that has only just begun is not listening yet.
    constexpr int most_tries = 10;
    for (int tries = 0; tries < most_tries && !prefix.empty(); ++tries) {
        std::vector<std::string> ids = live::list_ids(host);
        std::erase_if(ids, [&](const std::string& id) { return !id.starts_with(prefix); });
        if (ids.size() > 1) fail("'{}' is the start of {} and of {}; give more of it", given, ids[0], ids[1]);
        if (auto state = ids.empty() ? std::nullopt : live::ask(host, ids.front(), question)) return *state;
        std::this_thread::sleep_for(live::listening_delay);
    }
    fail(
        "no running sandbox '{}' can have a network; see 'agentbox net list', which leaves out those under "
        "process isolation and those that cannot write to {}",
        given, host.own.state);
}

std::map<std::string, std::string> names_by_id() {
    std::map<std::string, std::string> names;
    for (const service::Description& each : service::list(service::Kind::sandbox)) names[each.id] = each.name;
    return names;
}

json::value text_or_null(const std::string& bytes) {
    return bytes.empty() ? json::value() : json::value(json::string(valid_utf8(bytes)));
}

json::object to_object(const live::State& state, const std::string& name) {
    json::array rules;
    for (const live::ListedRule& each : state.rules) {
        rules.push_back(json::object{
            {"action", each.action}, {"rule", valid_utf8(each.rule)}, {"origin", text_or_null(each.origin)}});
    }
    return {{"id", state.id},
            {"name", text_or_null(name)},
            {"profile", text_or_null(state.profile)},
            {"workspace", text_or_null(state.workspace)},
            {"program", text_or_null(state.program)},
            {"mode", state.mode},
            {"rules", std::move(rules)}};
}

std::string as_table(const std::vector<Row>& rows) {
    std::vector<size_t> widths(rows.front().size());
    for (const Row& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], printable(row[i]).size());
    }
    std::string text;
    for (const Row& row : rows) {
        std::string line;
        for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:<{}}  ", printable(row[i]), widths[i]);
        text.append(trim(line)).push_back('\n');
    }
    return text;
}

std::string list_sandboxes(const Host& host, bool as_json) {
    std::map<std::string, std::string> names = names_by_id();
    std::vector<Row> rows{{"ID", "NAME", "PROFILE", "NETWORK", "PROGRAM", "WORKSPACE"}};
    json::array objects;
    for (const std::string& id : live::list_ids(host)) {
        try {
            const std::optional<live::State> state = live::ask(host, id, {});
            if (!state) continue;
            rows.push_back({id, names[id], state->profile, state->mode, state->program, state->workspace});
            objects.push_back(to_object(*state, names[id]));
        } catch (const Error& error) {
            notice(error.what());
        }
    }
    if (!as_json) return as_table(rows);
    return json_text(json::object{{"schema", schema_version}, {"sandboxes", std::move(objects)}}) + '\n';
}

std::string list_rules(const live::State& state) {
    std::vector<Row> rows{{"ACTION", "RULE", "FROM"}};
    if (state.mode == "public") rows.push_back({"allow", "any public host", "--net public"});
    for (const live::ListedRule& each : state.rules) rows.push_back({each.action, each.rule, each.origin});
    return as_table(rows);
}

}  // namespace

int net_main(Arguments arguments) {
    const ParsedArguments parsed = parse_arguments({usage, {{"--json", "", "report as JSON"}}}, arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    const std::vector<std::string>& operands = parsed.operands;
    const Verb action = read_action(operands);
    const Host host = probe_host();
    if (operands.size() == 1) {
        print(list_sandboxes(host, parsed.has("--json")));
        return 0;
    }
    const live::State state = ask(host, operands[1], {action, action == Verb::list ? "" : operands[2]});
    if (!state.warning.empty()) notice(state.warning);
    if (parsed.has("--json")) {
        json::object object = to_object(state, names_by_id()[state.id]);
        object["schema"] = schema_version;
        print(json_text(object) + '\n');
    } else if (action == Verb::list) {
        print(list_rules(state));
    }
    return 0;
}

}  // namespace agentbox
