#include "audit/records.hpp"

#include <boost/json.hpp>

#include "audit/line.hpp"
#include "audit/words.hpp"
#include "policy/profile_file.hpp"
#include "sys/json_text.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

constexpr size_t longest_text = 4096;
constexpr size_t longest_argument = size_t{16} << 10;
constexpr size_t longest_command = size_t{64} << 10;

/// After redaction, or the cut could leave the start of a secret unrecognised.
json::string cut(std::string_view redacted, size_t most = longest_text) {
    return json::string(valid_utf8(audit::shortened(redacted, most)));
}

json::string clean(std::string_view bytes, const audit::Redactor& redactor) {
    return cut(redactor.redact_arguments({std::string(bytes)}).front());
}

json::array arguments_of(const StartFacts& facts, const audit::Redactor& redactor) {
    json::array words;
    size_t bytes = 0;
    for (const std::string& word : redactor.redact_arguments(facts.command)) {
        if (bytes >= longest_command || (!facts.knows_secrets && !words.empty())) break;
        bytes += words.emplace_back(cut(word, longest_argument)).get_string().size() + 1;
    }
    return words;
}

json::value caller_of(const StartFacts& facts, const audit::Redactor& redactor) {
    const Host& host = facts.host;
    const auto client = facts.client ? stat_of(*facts.client) : std::nullopt;
    json::object caller{{"uid", host.caller.uid},
                        {"gid", host.caller.gid},
                        {"user", valid_utf8(host.user_name)},
                        {"pid", facts.client ? *facts.client : getpid()},
                        {"parent_pid", nullptr},
                        {"folder", nullptr}};
    if (client || !facts.client) caller["parent_pid"] = client ? client->parent : getppid();
    const std::optional<Path>& folder = facts.client ? facts.callers_folder : host.current_folder;
    if (folder) caller["folder"] = clean(folder->str(), redactor);
    return caller;
}

/// Without the values of variables: a hash would let a reader of the log test guesses at them.
std::string hash_of(const Policy& policy) {
    if (policy.environment.set.empty()) return sha256(to_toml(policy));
    Policy blanked = policy;
    for (auto& [name, value] : blanked.environment.set) value.clear();
    return sha256(to_toml(blanked));
}

json::value code_of(const StartFacts& facts, const audit::Redactor& redactor) {
    const auto code = facts.knows_secrets ? audit::code_of(facts.command) : std::nullopt;
    if (!code) return nullptr;
    if (code->kind == audit::Code::Kind::inline_text)
        return json::object{{"kind", "inline"},
                            {"sha256", sha256(redactor.redact_arguments({code->text}).front())}};
    const auto hash = facts.plan != nullptr ? audit::hash_script(*code, facts.folder, *facts.plan,
                                                                 *facts.host.files, facts.live)
                                            : std::nullopt;
    if (!hash && code->kind == audit::Code::Kind::program) return nullptr;
    return json::object{{"kind", "script"},
                        {"path", clean(code->text, redactor)},
                        {"sha256", hash ? json::value(*hash) : json::value()}};
}

void clean_within(json::value& value, const audit::Redactor& redactor) {
    constexpr std::array<std::string_view, 6> own_words{"kind", "change", "answer", "by", "access", "name"};
    if (value.is_string()) {
        value = clean(value.get_string(), redactor);
    } else if (value.is_array()) {
        for (json::value& entry : value.get_array()) clean_within(entry, redactor);
    } else if (value.is_object()) {
        for (auto& member : value.get_object()) {
            if (member.key() == "arguments") {
                const auto words =
                    redactor.redact_arguments(json::value_to<std::vector<std::string>>(member.value()));
                for (size_t at = 0; at < words.size(); ++at) member.value().at(at) = cut(words[at]);
            } else if (!contains(own_words, std::string_view(member.key()))) {
                clean_within(member.value(), redactor);
            }
        }
    }
}

void halve_longest_list(json::object& record) {
    json::key_value_pair* longest = nullptr;
    size_t longest_size = 0;
    for (auto& member : record) {
        const size_t size = member.value().is_array() ? json::serialize(member.value()).size() : 0;
        if (size > longest_size) std::tie(longest, longest_size) = std::pair(&member, size);
    }
    if (longest == nullptr) return;
    json::array& list = longest->value().get_array();
    json::value& omitted = record.at("omitted").as_object()[longest->key()];
    omitted = (omitted.is_null() ? 0 : omitted.to_number<uint64_t>()) + list.size() - list.size() / 2;
    list.resize(list.size() / 2);
}

}  // namespace

std::string event_record(const SandboxEvent& event, const audit::Redactor& redactor) {
    json::object record{{"id", event.id}};
    for (const auto& [key, value] : event.members) record[key] = cut(redactor.redact(value));
    if (event.client) record["caller"] = json::object{{"uid", geteuid()}, {"pid", *event.client}};
    return json::serialize(record);
}

std::string start_record(const StartFacts& facts, const audit::Redactor& redactor) {
    json::object record{{"id", facts.id}};
    if (facts.plan != nullptr && facts.plan->id != facts.id) record["sandbox"] = facts.plan->id;
    const size_t kept = (record["command"] = arguments_of(facts, redactor)).get_array().size();
    if (kept < facts.command.size()) record["omitted_arguments"] = facts.command.size() - kept;
    record["code"] = code_of(facts, redactor);
    record["caller"] = caller_of(facts, redactor);
    for (const char* key : {"profile", "isolation", "policy_sha256", "workspace"}) record[key] = nullptr;
    if (facts.policy != nullptr) {
        record["profile"] = clean(facts.policy->name, redactor);
        record["isolation"] = name_of(facts.policy->isolation);
        if (facts.policy_hash->empty()) *facts.policy_hash = hash_of(*facts.policy);
        record["policy_sha256"] = *facts.policy_hash;
    }
    if (facts.plan != nullptr) record["workspace"] = clean(facts.plan->workspace.host_path.str(), redactor);
    return json::serialize(record);
}

std::string end_record(const Result& result, const audit::Redactor& redactor) {
    json::object whole = to_json_without_output(result);
    json::value holder = json::object();
    json::object& record = holder.get_object();
    for (auto& member : whole) {
        const std::string_view key = member.key();
        if (key == "schema" || key == "profile" || key == "isolation") continue;
        if (key == "error" || member.value().is_array()) clean_within(member.value(), redactor);
        record[key] = std::move(member.value());
    }
    std::string text = json_text(holder);
    for (; text.size() > audit::longest_line / 2; text = json_text(holder)) halve_longest_list(record);
    return text;
}

}  // namespace agentbox
