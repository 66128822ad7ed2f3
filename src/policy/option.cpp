#include "policy/option.hpp"

#include "policy/bindings.hpp"

namespace agentbox {
namespace {

Value value_from_text(const Option& option, const std::string& text) {
    switch (option.binding.type) {
        case ValueType::boolean:
            if (text != "true" && text != "false")
                fail("{}: '{}' is neither true nor false", option.key, text);
            return text == "true";
        case ValueType::text:
        case ValueType::quantity: return text;
        case ValueType::list:
        case ValueType::numbers: return List{text};
        case ValueType::table: {
            const size_t equals = text.find('=');
            if (equals == std::string::npos) fail("{}: '{}' is not of the form NAME=VALUE", option.key, text);
            return Record{{text.substr(0, equals), text.substr(equals + 1)}};
        }
        case ValueType::records: break;
    }
    fail("{} is a list of tables; write it in a profile file as [[{}]]", option.key, option.key);
}

}  // namespace

std::string Origin::anchor(const std::string& path) const {
    if (path.empty()) fail("the path is empty");
    if (folder.empty() || path.starts_with('/') || path == "~" || path.starts_with("~/")) return path;
    return folder + "/" + path;
}

size_t bind::index_of_choice(const std::string& name, const std::vector<std::string_view>& names) {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) {
        fail("'{}' is not one of {}; did you mean '{}'?", name, fmt::join(names, ", "), nearest(name, names));
    }
    return found - names.begin();
}

const std::vector<Option>& options() {
    static const std::vector<Option> table = [] {
        constexpr size_t room = 96;  // growing would touch twice the pages
        std::vector<Option> rows;
        rows.reserve(room);
        for (const auto section :
             {sandbox_options, root_options, changes_options, network_options, ssh_options, packages_options,
              agent_options, nesting_options, limit_options, service_options, trace_options, audit_options,
              microvm_options}) {
            for (Option& row : section()) rows.push_back(std::move(row));
        }
        return rows;
    }();
    return table;
}

const Option& find_option(std::string_view key) {
    for (const Option& option : options()) {
        if (option.key == key) return option;
    }
    std::vector<std::string_view> keys{"extends", "description", "version"};
    std::vector<std::string_view> in_other_sections;
    const auto last_part = [](std::string_view dotted) { return dotted.substr(dotted.rfind('.') + 1); };
    for (const Option& option : options()) {
        keys.push_back(option.key);
        if (last_part(option.key) == last_part(key)) in_other_sections.push_back(option.key);
    }
    // The right name in the wrong section is a likelier slip than its edit distance suggests.
    if (!in_other_sections.empty()) keys = in_other_sections;
    fail("unknown key '{}'; did you mean '{}'?", key, nearest(key, keys));
}

Setting setting_from_flag(const Option& option, const Flag& flag, const std::string& argument) {
    if (flag.translate) return flag.translate(argument);
    return {std::string(option.key),
            flag.placeholder.empty() ? Value(true) : value_from_text(option, argument)};
}

Setting setting_from_assignment(std::string_view assignment) {
    const size_t equals = assignment.find('=');
    if (equals == std::string_view::npos) fail("'{}' is not of the form KEY=VALUE", assignment);
    const std::string_view key = trim(assignment.substr(0, equals));
    const std::string text(assignment.substr(equals + 1));
    for (const Option& option : options()) {
        const std::string prefix = std::string(option.key) + '.';
        if (option.binding.type == ValueType::table && key.starts_with(prefix)) {
            return {std::string(option.key), Record{{std::string(key.substr(prefix.size())), text}}};
        }
    }
    return {std::string(key), value_from_text(find_option(key), text)};
}

void apply_setting(Policy& policy, const Setting& setting, const Origin& origin) {
    try {
        find_option(setting.key).binding.assign(policy, setting.value, origin);
        policy.origins[setting.key] = origin.place;
        if (const auto* items = std::get_if<List>(&setting.value)) {
            for (const std::string& item : *items)
                policy.origins.emplace(setting.key + '=' + item, origin.place);
        }
    } catch (const Error& error) {
        fail("{}: {}: {}", origin.place, setting.key, error.what());
    } catch (const std::bad_variant_access&) {  // only a setting that came over a socket can do this
        fail("{}: {} has the wrong type", origin.place, setting.key);
    }
}

}  // namespace agentbox
