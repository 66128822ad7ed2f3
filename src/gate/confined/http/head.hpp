#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentbox::gate {

struct Field {
    std::string name;
    std::string value;
};

/// The start line and fields of an HTTP message. Names are compared without case.
struct Head {
    std::string method;  ///< empty in a response
    std::string target;
    unsigned status = 0;
    std::string reason;
    bool is_http10 = false;
    std::vector<Field> fields;

    size_t count(std::string_view name) const;
    /// All values of that name, joined by commas.
    std::string get(std::string_view name) const;
    /// The items of a comma-separated field, in lower case.
    std::vector<std::string> items(std::string_view name) const;
    void erase(std::string_view name);
    void set(std::string_view name, std::string value);
};

}  // namespace agentbox::gate
