// The table's rows for package managers.

#include "policy/bindings.hpp"

namespace agentbox {
namespace {

void require_manager(const std::string& name) {
    bind::index_of_choice(name, {"apt", "cargo", "conda", "go", "huggingface", "maven", "npm", "pypi"});
}

}  // namespace

std::vector<Option> packages_options() {
    return {
        {"packages.managers",
         {},
         "follow your own registries for these tools, and keep the project's downloads",
         bind::list(FIELD(packages.managers), require_manager)},
        {"packages.cache_size",
         {},
         "most bytes of downloads that are kept for one project and tool",
         bind::limit(FIELD(packages.cache_size), parse_size)},
    };
}

}  // namespace agentbox
