// Runs during the build. Writes the filters that a usual run needs as C++ initialisers.

#include <cstdio>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "seccomp/compile.hpp"

namespace {

using namespace agentbox;

std::string to_entry(const seccomp::Guards& guards, const Filter& filter) {
    std::string text = "{{";
    for (const Guard guard : guards) text += fmt::format("Guard({}),", static_cast<int>(guard));
    text += "},{";
    for (const sock_filter& step : filter)
        text += fmt::format("{{{},{},{},{}}},", step.code, step.jt, step.jf, step.k);
    return text + "}},\n";
}

std::vector<seccomp::Guards> usual_sets() {
    using enum Guard;
    std::vector<seccomp::Guards> sets{{ask_exit_tracers, ask_init_only},
                                      {ask_renames, ask_exit_tracers, ask_init_only},
                                      {ask_connects, ask_exit_tracers, ask_init_only},
                                      {ask_renames, ask_connects, ask_exit_tracers, ask_init_only},
                                      {ask_forks, ask_child_handler, ask_files, ask_processes},
                                      {ask_forks, ask_child_handler, ask_files, ask_processes, ask_signals}};
    for (int guard = 0; !needs_listener(Guard(guard)); ++guard) sets.push_back({Guard(guard)});
    return sets;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 2) fail("usage: precompile_filters OUTPUT");
    std::string text = to_entry({}, seccomp::compile(seccomp::allowlist_rules(), seccomp::outside_allowlist));
    text += to_entry({}, seccomp::compile(seccomp::socket_proxy_rules(), seccomp::outside_allowlist));
    for (const seccomp::Guards& guards : usual_sets())
        text += to_entry(guards, seccomp::compile(seccomp::rules_of(guards)));
    const Fd output = open_at(AT_FDCWD, argv[1], O_WRONLY | O_CREAT | O_TRUNC, DEFFILEMODE);
    if (!output || !try_write_all(output.get(), text)) throw SystemError("write", errno, argv[1]);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
