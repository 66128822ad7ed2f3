#include "packages/formats.hpp"

#include <yaml.h>

#include <boost/property_tree/xml_parser.hpp>
#include <memory>
#include <sstream>

#include "core/base/error.hpp"
#include "plan/patterns.hpp"
#include "policy/profile_file.hpp"
#include "sys/text.hpp"

namespace agentbox::packages {
namespace {

namespace xml = boost::property_tree;
using ecosystems::clean_text;

[[noreturn]] void refuse(const SettingsFile& file, std::string_view format) {
    fail("{} is not valid {}, so its registries cannot be followed; mend it, or move it away", file.path,
         format);
}

std::string scalar_of(const yaml_node_t& node) {
    if (node.type != YAML_SCALAR_NODE) return {};
    return {reinterpret_cast<const char*>(node.data.scalar.value), node.data.scalar.length};
}

/// An alias can make a mapping hold itself, so `nodes_left` bounds the walk.
DataTable to_data(yaml_document_t& document, const yaml_node_t& mapping, size_t& nodes_left) {
    DataTable table;
    for (const yaml_node_pair_t& pair :
         std::span(mapping.data.mapping.pairs.start, mapping.data.mapping.pairs.top)) {
        if (nodes_left == 0) break;
        --nodes_left;
        const std::string key = scalar_of(*yaml_document_get_node(&document, pair.key));
        const yaml_node_t& value = *yaml_document_get_node(&document, pair.value);
        if (value.type == YAML_MAPPING_NODE) {
            table.tables.emplace_back(to_data(document, value, nodes_left)).heading = key;
        } else if (value.type == YAML_SEQUENCE_NODE) {
            Words& items = table.values[key];
            for (const int item : std::span(value.data.sequence.items.start, value.data.sequence.items.top))
                items.push_back(scalar_of(*yaml_document_get_node(&document, item)));
        } else {
            table.values[key] = {scalar_of(value)};
        }
    }
    return table;
}

DataTable to_data(const xml::ptree& element) {
    DataTable table;
    for (const auto& [name, child] : element) {
        if (child.empty()) {
            table.values[name].emplace_back(trim(child.data()));
        } else {
            table.tables.emplace_back(to_data(child)).heading = name;
        }
    }
    return table;
}

}  // namespace

DataTable read_toml(const SettingsFile& file) try {
    return parse_data(clean_text(file.text));
} catch (const std::runtime_error&) {
    refuse(file, "TOML");
}

DataTable read_yaml(const SettingsFile& file) {
    yaml_parser_t parser;
    if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
    const std::unique_ptr<yaml_parser_t, decltype(&yaml_parser_delete)> owned_parser(&parser,
                                                                                     yaml_parser_delete);
    yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(file.text.data()),
                                 file.text.size());
    yaml_document_t document;
    if (yaml_parser_load(&parser, &document) == 0) refuse(file, "YAML");
    const std::unique_ptr<yaml_document_t, decltype(&yaml_document_delete)> owned(&document,
                                                                                  yaml_document_delete);
    const yaml_node_t* top = yaml_document_get_root_node(&document);
    if (top == nullptr || top->type != YAML_MAPPING_NODE) return {};
    size_t nodes_left = 1024;
    DataTable table = to_data(document, *top, nodes_left);
    if (nodes_left == 0) refuse(file, "YAML of fewer than 1024 keys");
    return table;
}

DataTable read_xml(const SettingsFile& file) try {
    std::istringstream text(clean_text(file.text));
    xml::ptree document;
    xml::read_xml(text, document, xml::xml_parser::no_comments);
    return document.empty() ? DataTable() : to_data(document.front().second);
} catch (const xml::xml_parser_error&) {
    refuse(file, "XML");
}

DataTable read_ini(const SettingsFile& file) {
    DataTable top;
    std::string key;
    size_t key_indent = 0;
    const std::string text = clean_text(file.text);
    for (const std::string_view whole : split(text, '\n')) {
        const std::string_view line = trim(whole);
        if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
        const size_t indent = whole.find_first_not_of(" \t");
        const size_t mark = line.find_first_of("=:");
        if (!key.empty() && indent > key_indent) {
            top.tables.back().values[key].back() += fmt::format("\n{}", line);
        } else if (line.starts_with('[')) {
            top.tables.push_back({std::string(line.substr(1, line.find(']') - 1))});
            key.clear();
        } else if (mark == std::string_view::npos || top.tables.empty()) {
            refuse(file, "INI");
        } else {
            key = replaced(lower_case(trim(line.substr(0, mark))), "_", "-");
            key_indent = indent;
            top.tables.back().values[key] = {std::string(trim(line.substr(mark + 1)))};
        }
    }
    return top;
}

Words read_lines(const SettingsFile& file, std::string_view comment_marks) {
    Words lines;
    const std::string text = clean_text(file.text);
    for (const std::string_view whole : split(text, '\n')) {
        const std::string_view line = trim(whole);
        if (!line.empty() && !contains(comment_marks, line.front())) lines.emplace_back(line);
    }
    return lines;
}

Words words_of(std::string_view text) {
    const std::string blanked = replaced(replaced(text, "\n", " "), "\t", " ");
    const std::vector<std::string_view> words = split(blanked, ' ');
    return {words.begin(), words.end()};
}

Words values_of(const DataTable& table, const std::string& key) {
    const auto found = table.values.find(key);
    return found == table.values.end() ? Words() : found->second;
}

std::string value_of(const DataTable& table, const std::string& key) {
    const Words values = values_of(table, key);
    return values.empty() ? "" : values.front();
}

std::vector<DataTable> tables_at(const DataTable& table, const Words& headings) {
    std::vector<DataTable> found{table};
    for (const std::string& heading : headings) {
        for (const DataTable& parent : std::exchange(found, {})) {
            for (const DataTable& child : parent.tables) {
                if (heading.empty() || child.heading == heading) found.push_back(child);
            }
        }
    }
    return found;
}

std::string in_quotes(std::string_view text) {
    return to_toml(Value(std::string(text)));
}

std::string in_brackets(const Words& texts) {
    return to_toml(Value(texts));
}

std::string xml_element(std::string_view name, std::string_view text) {
    if (text.empty()) return {};
    return fmt::format("<{0}>{1}</{0}>", name, xml::xml_parser::encode_char_entities(std::string(text)));
}

}  // namespace agentbox::packages
