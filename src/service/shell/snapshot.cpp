#include "service/shell/snapshot.hpp"

#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox::service {
namespace {

constexpr size_t most_of_the_users = size_t{512} << 10;
/// From here on the script is Claude Code's own: stand-ins for rg, find and grep, and then PATH.
constexpr std::string_view start_of_its_own = "\n# Check for rg availability\n";
/// Each of these is whole on its line.
constexpr std::string_view definitions[] = {"shopt -[su] *", "alias -- *='*'", "eval $'*' > /dev/null 2>&1"};
constexpr std::string_view signs_of_a_secret[] = {
    "passw", "secret", "token", "key=", "key:", "bearer ", "authorization", "credential", "sshpass"};

bool may_hold_secret(std::string_view line) {
    const std::string lower = lower_case(line);
    const auto is_login = [](std::string_view word) { return name_matches("*[!:]:*[!:]@*", word); };
    return any_of(signs_of_a_secret,
                  [&](std::string_view sign) { return lower.find(sign) != std::string::npos; }) ||
           any_of(split(line, ' '), is_login) || holds_known_token(line) || holds_random_word(line);
}

}  // namespace

std::string shareable_part_of_snapshot(std::string_view snapshot) {
    const size_t border = std::min(snapshot.rfind(start_of_its_own), snapshot.size());
    std::string kept;
    for (const std::string_view line : split(snapshot.substr(0, border), '\n')) {
        if (kept.size() + line.size() < most_of_the_users && matches_any(definitions, line) &&
            !may_hold_secret(line))
            kept.append(line).append("\n");
    }
    for (const std::string_view line : split(snapshot.substr(border), '\n')) {
        if (!line.starts_with("export ")) kept.append(line).append("\n");
    }
    return kept;
}

}  // namespace agentbox::service
