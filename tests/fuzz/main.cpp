// One binary holds every target, since linking takes longer than a brief run.
//
//   fuzz --list
//   fuzz --target=NAME [--samples=FOLDER] [LIBFUZZER'S ARGUMENTS]

#include <sanitizer/common_interface_defs.h>
#include <seccomp.h>

#include <csignal>
#include <map>
#include <random>
#include <span>

#include "sys/files.hpp"
#include "target.hpp"

namespace agentbox::fuzz {
namespace {

std::map<std::string_view, const Target*>& targets() {
    static std::map<std::string_view, const Target*> all;
    return all;
}

const Target* chosen = nullptr;

/// No input may make the gate dial or look up a name. If one does, that is a finding, and nothing is sent.
void forbid_sockets() {
    std::signal(SIGSYS, [](int) { std::abort(); });
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    require(seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(socket), 0) == 0 && seccomp_load(filter) == 0,
            "sockets can be forbidden");
    seccomp_release(filter);
}

void write_samples(std::string_view folder) {
    if (chosen->samples == nullptr) return;
    size_t count = 0;
    for (const std::string& sample : chosen->samples()) {
        const Fd file = open_at(AT_FDCWD, fmt::format("{}/sample-{}", folder, ++count),
                                O_WRONLY | O_CREAT | O_TRUNC, DEFFILEMODE);
        require(file && try_write_all(file.get(), sample), "the samples can be written");
    }
}

void start(std::span<char*> arguments) {
    for (const std::string_view argument : arguments) {
        const std::string_view value = argument.substr(argument.find('=') + 1);
        if (argument == "--list") {
            for (const auto& target : targets()) fmt::print("{}\n", target.first);
            std::exit(EXIT_SUCCESS);
        }
        if (argument.starts_with("--target=") && targets().contains(value)) chosen = targets().at(value);
        if (argument.starts_with("--samples=") && chosen != nullptr) write_samples(value);
    }
    if (chosen == nullptr) {
        fmt::print(stderr, "fuzz: give --target=NAME, with a name from --list\n");
        std::exit(EXIT_FAILURE);
    }
    forbid_sockets();
}

}  // namespace

Target::Target(std::string_view name, Check its_check, Samples its_samples)
    : check(its_check), samples(its_samples) {
    targets().emplace(name, this);
}

void require(bool holds, std::string_view property) {
    if (holds) return;
    // Through the sanitizer, whose stream stays open when libFuzzer closes stderr.
    __sanitizer_report_error_summary(fmt::format("BROKEN PROPERTY: {}", property).c_str());
    std::abort();
}

Pieces cut_up(std::string_view bytes) {
    std::minstd_rand random(std::hash<std::string_view>()(bytes));
    const size_t longest = size_t{1} << (random() % 7);
    Pieces pieces;
    for (; !bytes.empty(); bytes.remove_prefix(pieces.back().size()))
        pieces.push_back(bytes.substr(0, 1 + random() % longest));
    return pieces;
}

std::string_view take_line(std::string_view& input) {
    const std::string_view line = input.substr(0, input.find('\n'));
    input.remove_prefix(std::min(line.size() + 1, input.size()));
    return line;
}

}  // namespace agentbox::fuzz

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
    agentbox::fuzz::start({*arguments, static_cast<size_t>(*count)});
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
    agentbox::fuzz::chosen->check({reinterpret_cast<const char*>(bytes), size});
    return 0;
}
