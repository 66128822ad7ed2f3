#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace agentbox {

/// Of a TOML table, the strings, booleans, lists of strings and tables.
struct DataTable {
    std::string heading;
    std::map<std::string, std::vector<std::string>> values;  ///< a string is a list of one
    std::vector<DataTable> tables;
};

/// For files that are built in or the user's own, and so trusted. profile_file.cpp defines it, since it has
/// toml++.
DataTable parse_data(std::string_view text);

}  // namespace agentbox
