#include "gate/confined/main.hpp"

#include <cstdlib>

#include "backends/backends.hpp"
#include "cli/commands.hpp"
#include "cli/sh.hpp"
#include "core/base/error.hpp"
#include "lifecycle/result.hpp"
#include "mcp/http/front.hpp"
#include "nesting/entry.hpp"
#include "privsep/parser.hpp"
#include "ssh/confined/main.hpp"
#include "sys/files.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

std::string help() {
    std::string text = R"(agentbox runs a command that you do not trust.

Examples:
  agentbox run -- make test               writes are thrown away; no network
  agentbox run -p medium -- npm run fix   writes reach the project, and nothing else
  agentbox run --json -- python3 x.py     the output and the result as JSON

Commands:
)";
    for (const Command& command : commands())
        text += fmt::format("  {:<11} {}\n", command.name, command.summary);
    return text + "\n'agentbox COMMAND --help' lists a command's options.\n";
}

/// Or the next file that we open would become a standard stream.
void fill_closed_streams() {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (fcntl(stream, F_GETFD) < 0) check(open("/dev/null", O_RDWR), "open", "/dev/null");
    }
}

int dispatch(Arguments arguments) {
    if (arguments.empty()) fail("no command given; try 'agentbox run -- COMMAND' or 'agentbox --help'");
    const std::string& name = arguments.front();
    if (name == "--help" || name == "-h" || name == "help" || name == "--version") {
        print(name == "--version" ? "agentbox " AGENTBOX_VERSION "\n" : help());
        return 0;
    }
    std::vector<std::string_view> names;
    for (const Command& command : commands()) {
        if (command.name == name) return command.main(arguments.subspan(1));
        names.push_back(command.name);
    }
    fail("unknown command '{}'; did you mean '{}'? 'agentbox --help' lists them", name, nearest(name, names));
}

}  // namespace
}  // namespace agentbox

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv, argv + argc);
    agentbox::run_if_init(words);
    agentbox::gate::run_if_gate(words);
    agentbox::ssh::run_if_filter(words);
    agentbox::mcp::http::run_if_front(words);
    agentbox::privsep::run_if_parser();
    if (argc == 1 && words[0] == agentbox::nesting::entry_name) agentbox::nesting::enter(agentbox::run_main);
    agentbox::fill_closed_streams();
    // Nothing is buffered, and the caller would wait while static objects are taken apart.
    if (argc > 0 && agentbox::is_shell_link(words.front())) std::_Exit(agentbox::shell_link_main(words));
    std::_Exit(agentbox::dispatch(std::span(words).subspan(std::min(argc, 1))));
} catch (const std::exception& error) {
    agentbox::notice(error.what());
    return agentbox::exit_code::refused;
}
