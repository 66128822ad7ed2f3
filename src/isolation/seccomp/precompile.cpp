// Runs during the build. Writes the allowlist, each guard in order and init's rules as C++ initialisers.

#include <cstdio>

#include "isolation/seccomp/rules.hpp"
#include "sys/error.hpp"

namespace {

std::string to_initialiser(const agentbox::seccomp::Program& program) {
    std::string text = "{";
    for (const sock_filter& step : program)
        text += fmt::format("{{{},{},{},{}}},", step.code, step.jt, step.jf, step.k);
    return text + "},\n";
}

}  // namespace

int main(int argc, char** argv) try {
    using namespace agentbox;
    if (argc != 2) fail("usage: precompile_filters OUTPUT");
    std::string text = to_initialiser(seccomp::compile_allowlist());
    for (size_t guard = 0; guard < guard_count; ++guard) {
        text += to_initialiser(seccomp::compile(seccomp::guard_rules(static_cast<Guard>(guard))));
    }
    text += to_initialiser(seccomp::compile(seccomp::init_rules()));
    const Fd output = open_at(AT_FDCWD, argv[1], O_WRONLY | O_CREAT | O_TRUNC, DEFFILEMODE);
    if (!output || !try_write_all(output.get(), text)) throw SystemError("write", errno, argv[1]);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
