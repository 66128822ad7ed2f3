#include "policy/image_name.hpp"

#include <cctype>

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t longest_name = 200;

}  // namespace

bool is_image_name(const std::string& name) {
    bool starts_part = true;
    for (const unsigned char letter : name) {
        const bool is_mark = contains(std::string_view("-_.:@/"), letter);
        if (std::isalnum(letter) == 0 && (starts_part || !is_mark)) return false;
        starts_part = letter == '/';
    }
    return !starts_part && name.size() <= longest_name;
}

void require_image_name(const std::string& name) {
    if (is_image_name(name)) return;
    fail(
        "'{}' is not an image name; use up to {} letters, digits and '-_.:@/', with a letter or digit first "
        "and after each '/'",
        name.substr(0, longest_name + 1), longest_name);
}

}  // namespace agentbox
