#include "gate/confined/http/head.hpp"

#include <strings.h>

#include "policy/net_address.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

auto is_named(std::string_view name) {
    return [name](const Field& field) {
        return field.name.size() == name.size() &&
               strncasecmp(field.name.data(), name.data(), name.size()) == 0;
    };
}

}  // namespace

size_t Head::count(std::string_view name) const {
    return std::count_if(fields.begin(), fields.end(), is_named(name));
}

std::string Head::get(std::string_view name) const {
    std::string joined;
    for (const Field& field : fields) {
        if (is_named(name)(field)) joined += (joined.empty() ? "" : ", ") + field.value;
    }
    return joined;
}

std::vector<std::string> Head::items(std::string_view name) const {
    const std::string joined = lower_case(get(name));
    std::vector<std::string> found;
    for (const std::string_view item : split(joined, ',')) found.emplace_back(trim(item));
    return found;
}

void Head::erase(std::string_view name) {
    std::erase_if(fields, is_named(name));
}

void Head::set(std::string_view name, std::string value) {
    erase(name);
    fields.push_back({std::string(name), std::move(value)});
}

}  // namespace agentbox::gate
