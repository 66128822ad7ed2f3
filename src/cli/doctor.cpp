#include "explain/doctor.hpp"

#include <boost/json.hpp>

#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

constexpr std::string_view usage = R"(
Usage: agentbox doctor [--json]

Tries each mechanism and each profile. Exits 0 if the default profile works here, and 1 if not.
The trials are real runs, and appear in the audit log.)";

json::value remedy_or_null(const std::string& remedy) {
    return remedy.empty() ? json::value() : json::string(valid_utf8(remedy));
}

std::string as_json(const Diagnosis& diagnosis) {
    json::object mechanisms;
    for (const MechanismCheck& check : diagnosis.mechanisms) {
        mechanisms[check.name] = {{"works", check.works},
                                  {"detail", valid_utf8(check.detail)},
                                  {"remedy", remedy_or_null(check.remedy)}};
    }
    json::object profiles;
    for (const ProfileCheck& check : diagnosis.profiles) {
        profiles[check.name] = {{"works", check.works},
                                {"degraded", json::array(check.degraded.begin(), check.degraded.end())},
                                {"remedy", remedy_or_null(check.remedy)}};
    }
    return json::serialize(json::object{{"schema", 1}, {"mechanisms", mechanisms}, {"profiles", profiles}}) +
           '\n';
}

std::string as_text(const Diagnosis& diagnosis) {
    std::string text = "Mechanisms\n";
    const auto add_row = [&](const std::string& name, bool works, const std::string& detail) {
        text += fmt::format("  {:<16} {:<4}{}\n", name, works ? "yes" : "no", printable(detail));
    };
    const auto add_note = [&](std::string_view label, const std::string& note) {
        if (!note.empty()) text += fmt::format("      {}: {}\n", label, printable(note));
    };
    for (const MechanismCheck& check : diagnosis.mechanisms) {
        add_row(check.name, check.works, check.detail);
        add_note("remedy", check.remedy);
    }
    text += "\nProfiles\n";
    for (const ProfileCheck& check : diagnosis.profiles) {
        add_row(check.name, check.works, "");
        add_note("remedy", check.remedy);
        for (const std::string& entry : check.degraded) add_note("degraded", entry);
    }
    return text;
}

}  // namespace

int doctor_main(Arguments arguments) {
    const ParsedArguments parsed = parse_arguments({usage, {{"--json", "", "print JSON"}}}, arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (!parsed.operands.empty()) fail("doctor takes no operand; write 'agentbox doctor [--json]'");
    const Diagnosis diagnosis = diagnose(probe_host());
    print(parsed.has("--json") ? as_json(diagnosis) : as_text(diagnosis));
    return any_of(diagnosis.profiles,
                  [](const ProfileCheck& check) { return check.name == "high" && check.works; })
               ? 0
               : 1;
}

}  // namespace agentbox
