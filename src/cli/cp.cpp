#include "cli/commands.hpp"
#include "service/named/inside_files.hpp"
#include "service/named/live_files.hpp"

namespace agentbox {
namespace {

constexpr int exit_incomplete = 1;

constexpr std::string_view usage = R"(
Usage: agentbox cp FILE NAME:PATH   copy a file or folder into a named sandbox
       agentbox cp NAME:PATH FILE   copy one out, by the rules of --export

The copy goes into the destination if that is a folder. End the source with /. to copy a folder's contents.)";

}  // namespace

int cp_main(Arguments arguments) {
    if (is_inside_command(arguments)) return run_inside_command(arguments);
    const ParsedArguments parsed = parse_arguments({usage}, arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (parsed.operands.size() != 2)
        fail("cp takes one source and one destination; see `agentbox cp --help`");
    return copy_files(CopyEnd::from(parsed.operands[0]), CopyEnd::from(parsed.operands[1])) ? 0
                                                                                            : exit_incomplete;
}

}  // namespace agentbox
