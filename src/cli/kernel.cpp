#include <boost/json.hpp>

#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "image/kernel_prepare.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

constexpr std::string_view usage = R"(
Usage: agentbox kernel prepare [FILE...]     make the guest kernel for microvm isolation
       agentbox kernel list                  the prepared kernels; runs use the first
       agentbox kernel rm                    remove one

A FILE is a .deb package, or an installed kernel such as /boot/vmlinuz-RELEASE.
Without one, apt downloads the distribution's package, unless the prepared kernel is up to date.)";

const Syntax& syntax() {
    static const Syntax syntax{usage,
                               {{"--system", "", "store the kernel for all users; needs root"},
                                {"--to", "DIR", "store the kernel in DIR, for use with microvm.kernel"},
                                {"--package", "NAME", "the package to download; default linux-image-amd64"},
                                {"--update", "", "download even if the prepared kernel is up to date"},
                                {"--json", "", "print JSON"}}};
    return syntax;
}

Path path_of(const Host& host, const std::string& written) {
    if (written.empty()) fail("a path is empty");
    if (!host.current_folder && !written.starts_with('/'))
        fail("the current folder is gone; write {} as a full path", written);
    return host.expand(written, host.current_folder.value_or(Path()));
}

Path chosen_folder(const Host& host, const ParsedArguments& parsed) {
    if (parsed.has("--system") && parsed.has("--to")) fail("--system and --to exclude each other; keep one");
    if (parsed.has("--to")) return path_of(host, parsed.flags.at("--to"));
    return parsed.has("--system") ? kernel::system_folder() : kernel::user_folder(host);
}

void allow_only(const ParsedArguments& parsed, const std::vector<std::string_view>& flags) {
    const std::string& verb = parsed.operands.front();
    if (parsed.operands.size() > 1) fail("kernel {} takes no operand", verb);
    for (const auto& [flag, value] : parsed.flags) {
        if (!contains(flags, flag)) fail("kernel {} does not take {}", verb, flag);
    }
}

void print_json(const json::object& object) {
    print(json::serialize(object) + '\n');
}

void prepare(const Host& host, const ParsedArguments& parsed) {
    kernel::Request request{.folder = chosen_folder(host, parsed),
                            .is_shared = parsed.has("--system") || parsed.has("--to"),
                            .replaces = parsed.has("--update")};
    for (const std::string& source : std::span(parsed.operands).subspan(1))
        request.sources.push_back(path_of(host, source));
    if (parsed.has("--package")) {
        request.package = parsed.flags.at("--package");
        if (request.package.empty()) fail("--package needs a name, such as {}", kernel::default_package);
        if (!request.sources.empty()) fail("--package and a FILE exclude each other; keep one");
    }
    const auto [prepared, is_new] = kernel::prepare(host, request);
    if (parsed.has("--json")) {
        return print_json({{"schema", 1},
                           {"release", valid_utf8(prepared.release)},
                           {"folder", valid_utf8(prepared.place.str())},
                           {"changed", is_new}});
    }
    print(printable(fmt::format("kernel {} is {} in {}", prepared.release,
                                is_new ? "prepared" : "already prepared", prepared.place)) +
          '\n');
}

void list(const Host& host, const ParsedArguments& parsed) {
    allow_only(parsed, {"--json"});
    const auto or_null = [](const std::string& text) {
        return text.empty() ? json::value() : json::string(valid_utf8(text));
    };
    json::array entries;
    std::string lines;
    for (const auto& [scope, folder, release, error] : kernel::list(host)) {
        entries.push_back(json::object{{"scope", scope},
                                       {"folder", valid_utf8(folder.str())},
                                       {"release", or_null(release)},
                                       {"error", or_null(error)}});
        lines += printable(fmt::format("{:<7} {}  {}", scope, error.empty() ? release : "unusable",
                                       error.empty() ? folder.str() : error)) +
                 '\n';
    }
    if (parsed.has("--json")) return print_json({{"schema", 1}, {"kernels", entries}});
    print(lines);
    if (lines.empty()) notice("no guest kernel is prepared; run 'agentbox kernel prepare'");
}

void remove(const Host& host, const ParsedArguments& parsed) {
    allow_only(parsed, {"--system"});
    const Path folder = chosen_folder(host, parsed);
    if (!kernel::remove(folder)) fail("there is no kernel in {}; see 'agentbox kernel list'", folder);
}

}  // namespace

int kernel_main(Arguments arguments) {
    const ParsedArguments parsed = parse_arguments(syntax(), arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (parsed.operands.empty()) fail("kernel needs prepare, list or rm; see 'agentbox kernel --help'");
    const std::string& verb = parsed.operands.front();
    if (verb == "prepare") {
        prepare(probe_host(), parsed);
    } else if (verb == "list") {
        list(probe_host(), parsed);
    } else if (verb == "rm") {
        remove(probe_host(), parsed);
    } else {
        fail("unknown command 'kernel {}'; did you mean '{}'?", verb,
             nearest(verb, {"prepare", "list", "rm"}));
    }
    return 0;
}

}  // namespace agentbox
