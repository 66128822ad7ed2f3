#include "cli/nested_run.hpp"

#include "cli/result_output.hpp"
#include "nesting/client.hpp"

namespace agentbox {

int run_nested(Arguments arguments, const ParsedArguments& parsed) {
    ResultOutput output(parsed);
    try {
        return nesting::ask_for_sibling(arguments);
    } catch (const std::exception& error) {
        output.refuse(error);
    }
    if (parsed.has("--result")) output.open_file(probe_host(), "");
    return output.finish();
}

}  // namespace agentbox
