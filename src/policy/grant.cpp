#include "policy/grant.hpp"

namespace agentbox {

Grant parse_grant(const std::string& item, const Origin& origin) {
    size_t colon = item.rfind(":/");
    if (colon == std::string::npos) colon = item.rfind(":~/");
    return {origin.anchor(item.substr(0, colon)), colon == std::string::npos ? "" : item.substr(colon + 1),
            origin.place};
}

std::string format_grant(const Grant& grant) {
    return grant.destination.empty() ? grant.path : grant.path + ":" + grant.destination;
}

}  // namespace agentbox
