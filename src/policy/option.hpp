#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "policy/policy.hpp"

namespace agentbox {

using List = std::vector<std::string>;
using Record = std::map<std::string, std::string>;
/// A setting's value, whether it came from TOML or from a flag.
using Value = std::variant<bool, std::string, List, Record, std::vector<Record>>;

/// Which TOML types a key takes, and which alternative of Value it gets.
enum class ValueType {
    boolean,
    text,
    quantity,  ///< a string or a number, passed on as a string
    list,      ///< of strings; layers add to it
    numbers,   ///< a list whose items may also be integers
    table,     ///< a Record of strings
    records,   ///< an array of tables of strings, numbers and booleans
};

struct Setting {
    std::string key;
    Value value;
};

struct Flag {
    std::string_view names;        ///< "--memory", or "-e,--env"
    std::string_view placeholder;  ///< empty for a flag with no argument
    /// What the flag sets. By default, its option's key to the argument, or to true.
    std::function<Setting(const std::string& argument)> translate;

    std::string_view long_name() const { return names.substr(names.find("--")); }
};

/// How a key reaches its place in the Policy, and back.
struct Binding {
    ValueType type;
    std::function<void(Policy&, const Value&, const Origin&)>
        assign;  ///< throws Error; the caller adds the place
    std::function<Value(const Policy&)> show;
    std::vector<std::string_view> choices;  ///< every valid value, for a key that has few
};

/// One row of the table that flags, --set, profile files, --help and `profile show` all read.
struct Option {
    std::string_view key;
    std::vector<Flag> flags;
    std::string_view help;
    Binding binding;
};

const std::vector<Option>& options();
/// Throws with the nearest valid key.
const Option& find_option(std::string_view key);

// The table's sections.
std::vector<Option> sandbox_options();
std::vector<Option> changes_options();
std::vector<Option> network_options();
std::vector<Option> limit_options();
std::vector<Option> audit_options();
std::vector<Option> trace_options();
std::vector<Option> root_options();
std::vector<Option> microvm_options();
std::vector<Option> service_options();
std::vector<Option> ssh_options();
std::vector<Option> packages_options();
std::vector<Option> nesting_options();
std::vector<Option> agent_options();

/// What `flag` sets when given `argument`.
Setting setting_from_flag(const Option& option, const Flag& flag, const std::string& argument);
/// What `--set KEY=VALUE` sets.
Setting setting_from_assignment(std::string_view assignment);
/// Throws with the origin and key in front of the cause.
void apply_setting(Policy& policy, const Setting& setting, const Origin& origin);

}  // namespace agentbox
