#pragma once

#include "gate/shared/messages.hpp"
#include "plan/plan.hpp"

namespace agentbox::gate {

/// The certificates in a PEM file, and nothing else that it holds. Throws if there is none.
Roots read_roots(const Path& file);
/// Those of the caller's SSL_CERT_FILE, else of the distribution's bundle, and those that the caller's
/// variables give to single clients.
Roots system_roots(const Host& host);
/// Makes the usual clients inside trust exactly `roots`. `java_options` is the JAVA_TOOL_OPTIONS that
/// the command would get otherwise.
void provide_trust(const Roots& roots, const std::string& java_options, PlanAdditions& additions);
/// Has `added` put beside the certificates in the system's bundle and folder.
void add_to_system(const Roots& added, PlanAdditions& additions);

}  // namespace agentbox::gate
