#include "policy/profile_file.hpp"

#include "core/base/error.hpp"
#include "policy/data_table.hpp"
#include "policy/profile_text.hpp"
#include "policy/toml_library.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

std::string_view expectation(ValueType type) {
    switch (type) {
        case ValueType::boolean: return "true or false";
        case ValueType::text: return "a string";
        case ValueType::quantity: return "a number, or a string such as \"none\"";
        case ValueType::list: return "a list of strings, as in [\"a\", \"b\"]";
        case ValueType::numbers: return "a list of numbers or strings";
        case ValueType::table: return "a table of strings, as in { NAME = \"value\" }";
        case ValueType::records: return "a list of tables, each under a [[heading]]";
    }
    return {};
}

/// Thrown at a node of the wrong type.
struct WrongType {};

std::string to_string(const toml::node& node, bool numbers_too) {
    if (const auto* text = node.as_string()) {
        if (text->get().find('\0') != std::string::npos) fail("a string holds a NUL character; remove it");
        return text->get();
    }
    if (numbers_too && node.is_integer()) return std::to_string(node.as_integer()->get());
    if (numbers_too && node.is_floating_point()) return fmt::format("{}", node.as_floating_point()->get());
    throw WrongType{};
}

Record to_record(const toml::node& node, bool any_scalar) {
    if (!node.is_table()) throw WrongType{};
    Record record;
    for (const auto& [name, item] : *node.as_table()) {
        const bool is_flag = any_scalar && item.is_boolean();
        record[std::string(name.str())] =
            is_flag ? fmt::to_string(item.as_boolean()->get()) : to_string(item, any_scalar);
    }
    return record;
}

const toml::array& to_array(const toml::node& node) {
    if (!node.is_array()) throw WrongType{};
    return *node.as_array();
}

Value to_value(const toml::node& node, std::string_view key, ValueType type) try {
    switch (type) {
        case ValueType::boolean:
            if (!node.is_boolean()) throw WrongType{};
            return node.as_boolean()->get();
        case ValueType::text:
        case ValueType::quantity: return to_string(node, type == ValueType::quantity);
        case ValueType::table: return to_record(node, false);
        case ValueType::list:
        case ValueType::numbers: {
            List items;
            for (const toml::node& item : to_array(node))
                items.push_back(to_string(item, type == ValueType::numbers));
            return items;
        }
        case ValueType::records: break;
    }
    std::vector<Record> records;
    for (const toml::node& item : to_array(node)) records.push_back(to_record(item, true));
    return records;
} catch (const WrongType&) {
    fail("{} has the wrong type: it takes {}", key, expectation(type));
}

bool is_section(const std::string& key) {
    return any_of(options(), [&](const Option& option) {
        return option.key.starts_with(key) && option.key.substr(key.size()).starts_with('.');
    });
}

void read_entry(ProfileFile& profile, const std::string& key, const toml::node& node,
                const std::string& label) {
    const Origin origin{fmt::format("{}:{}", label, node.source().begin.line), ""};
    try {
        if (key == "version") {
            if (node.value_exact<int64_t>() != profile_format_version) {
                fail(
                    "version must be the number {}, without quotes; a later format needs an upgrade of "
                    "agentbox",
                    profile_format_version);
            }
        } else if (key == "description") {
            profile.description = std::get<std::string>(to_value(node, key, ValueType::text));
        } else if (key == "extends") {
            profile.extends = std::get<std::string>(to_value(node, key, ValueType::text));
            profile.extends_origin = origin;
            if (profile.extends.empty()) fail("extends is empty; name a profile");
        } else if (is_section(key)) {
            fail("{0} is a section; put its keys under a [{0}] line", key);
        } else {
            profile.settings.push_back({{key, to_value(node, key, find_option(key).binding.type)}, origin});
        }
    } catch (const Error& error) {
        fail("{}: {}", origin.place, error.what());
    }
}

bool is_option(std::string_view key) {
    return any_of(options(), [&](const Option& option) { return option.key == key; });
}

toml::table parse_toml(std::string_view text, const std::string& label) try {
    static_assert(TOML_MAX_NESTED_VALUES == deepest_profile_nesting);
    check_profile_text(text, label);
    return toml::parse(text);
} catch (const toml::parse_error& error) {
    const size_t line = error.source().begin.line;
    const std::string_view remedy = syntax_remedy(text, line);
    fail("{}:{}: not valid TOML: {}{}{}", label, line, error.description(), remedy.empty() ? "" : "; ",
         remedy);
}

DataTable to_data(const toml::table& table) {
    DataTable data;
    for (const auto& [name, node] : table) {
        const std::string key(name.str());
        if (node.is_array_of_tables()) {
            for (const toml::node& item : *node.as_array())
                data.tables.emplace_back(to_data(*item.as_table())).heading = key;
        } else if (node.is_string()) {
            data.values[key] = {to_string(node, false)};
        } else if (node.is_table()) {
            data.tables.emplace_back(to_data(*node.as_table())).heading = key;
        } else if (node.is_boolean()) {
            data.values[key] = {node.value_or(false) ? "true" : "false"};
        } else if (node.is_homogeneous(toml::node_type::string)) {
            data.values[key] = std::get<List>(to_value(node, key, ValueType::list));
        }
    }
    return data;
}

std::string quoted(std::string_view text) {
    std::string out = "\"";
    for (const char c : valid_utf8(text)) {
        if (c == '"' || c == '\\') out += '\\';
        out += (c >= 0 && c < ' ') || c == '\x7f' ? fmt::format("\\u{:04x}", static_cast<int>(c))
                                                  : std::string(1, c);
    }
    return out + '"';
}

struct TomlWriter {
    std::string operator()(bool value) const { return fmt::to_string(value); }
    std::string operator()(const std::string& value) const { return quoted(std::string_view(value)); }
    std::string operator()(const Record& record) const {
        List pairs;
        for (const auto& [name, value] : record) pairs.push_back((*this)(name) + " = " + (*this)(value));
        return pairs.empty() ? "{}" : fmt::format("{{ {} }}", fmt::join(pairs, ", "));
    }
    template <typename Item>
    std::string operator()(const std::vector<Item>& items) const {
        List written;
        for (const Item& item : items) written.push_back((*this)(item));
        return fmt::format("[{}]", fmt::join(written, ", "));
    }
};

}  // namespace

ProfileFile parse_profile(std::string_view text, const std::string& label) {
    const toml::table document = parse_toml(text, label);
    ProfileFile profile;
    for (const auto& [name, node] : document) {
        const std::string key(name.str());
        const toml::table* section = is_option(key) ? nullptr : node.as_table();
        if (section == nullptr || (section->empty() && !is_section(key))) {
            read_entry(profile, key, node, label);
            continue;
        }
        for (const auto& [inner, item] : *section)
            read_entry(profile, key + "." + std::string(inner.str()), item, label);
    }
    return profile;
}

DataTable parse_data(std::string_view text) {
    return to_data(toml::parse(text));
}

std::string to_toml(const Value& value) {
    return std::visit(TomlWriter{}, value);
}

std::string to_toml(const Policy& policy) {
    std::vector<std::pair<std::string_view, std::string>> sections{
        {"", fmt::format("version = {}\n", profile_format_version)}};
    for (const Option& option : options()) {
        const size_t dot = option.key.find('.');
        const std::string_view name = dot == std::string_view::npos ? "" : option.key.substr(0, dot);
        auto section =
            std::find_if(sections.begin(), sections.end(), [&](auto& s) { return s.first == name; });
        if (section == sections.end())
            section = sections.emplace(section, name, fmt::format("\n[{}]\n", name));
        section->second += fmt::format("{} = {}\n", option.key.substr(dot + 1),
                                       std::visit(TomlWriter{}, option.binding.show(policy)));
    }
    std::string text;
    for (const auto& section : sections) text += section.second;
    return text;
}

}  // namespace agentbox
