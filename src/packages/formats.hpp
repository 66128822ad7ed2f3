#pragma once

// The formats in which package managers keep their settings. A reader throws at a file that is not valid, and
// never quotes it, since it may hold a token.

#include "packages/user_settings.hpp"

namespace agentbox::packages {

DataTable read_toml(const SettingsFile& file);
DataTable read_yaml(const SettingsFile& file);
/// Gives the document's element. An element that holds only text is a value of its parent.
DataTable read_xml(const SettingsFile& file);
/// As Python reads it: each section is a table, and an indented line continues a value.
DataTable read_ini(const SettingsFile& file);

/// The lines, trimmed, that are neither empty nor start with one of `comment_marks`.
Words read_lines(const SettingsFile& file, std::string_view comment_marks = "#");
/// The pieces between blanks and newlines.
Words words_of(std::string_view text);

Words values_of(const DataTable& table, const std::string& key);
/// Empty if there is none.
std::string value_of(const DataTable& table, const std::string& key);
/// The tables that these headings lead to. An empty heading stands for any.
std::vector<DataTable> tables_at(const DataTable& table, const Words& headings);

/// A string in JSON, YAML or TOML.
std::string in_quotes(std::string_view text);
/// A list of strings in any of them.
std::string in_brackets(const Words& texts);
std::string xml_element(std::string_view name, std::string_view text);

}  // namespace agentbox::packages
