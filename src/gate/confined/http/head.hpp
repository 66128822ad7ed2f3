#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gate/confined/failure.hpp"

namespace agentbox::gate {

constexpr size_t largest_head = 60 * 1024;
constexpr size_t most_fields = 256;
constexpr unsigned switching_protocols = 101;

/// False for the statuses whose responses never have one.
bool status_allows_body(unsigned status);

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
    bool is_from_http2 = false;

    bool is_interim() const;
    size_t count(std::string_view name) const;
    /// All values of that name, joined by commas.
    std::string get(std::string_view name) const;
    /// The items of a comma-separated field, in lower case.
    std::vector<std::string> items(std::string_view name) const;
    void erase(std::string_view name);
    void set(std::string_view name, std::string value);
};

/// The response that tells of a failure.
Head failure_head(const Failure& failure);
std::string failure_text(const Failure& failure);

}  // namespace agentbox::gate
