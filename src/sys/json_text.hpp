#pragma once

#include <string>

namespace boost::json {
class value;
}

namespace agentbox {

/// As boost::json::serialize, but with numbers as people write them: 6.118 and 0, not 6.118E0 and 0E0.
/// It also escapes the C1 controls, which a terminal would obey.
std::string json_text(const boost::json::value& value);

}  // namespace agentbox
