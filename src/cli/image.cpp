#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "image/downloader_sandbox.hpp"
#include "image/listing.hpp"
#include "image/skopeo.hpp"
#include "image/store.hpp"
#include "image/sweeper.hpp"
#include "policy/image_name.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace image;

constexpr std::string_view usage =
    "Usage: agentbox image import NAME SOURCE   a folder, tarball, OCI layout or `docker save` archive\n"
    "       agentbox image pull REF             from a registry, through skopeo\n"
    "       agentbox image list\n"
    "       agentbox image rm NAME\n"
    "\n"
    "Stores root filesystems for `agentbox run --image NAME`. A SOURCE of - reads an archive from stdin.";

Syntax syntax() {
    return {usage,
            {{"--json", "", "report as JSON"},
             {"--name", "NAME", "pull: the image's name (default: REF)"},
             {"--ref", "REF", "import: which image, if the source contains several"},
             {"--platform", "OS/ARCH[/VARIANT]", "which platform's image (default: this machine's)"},
             {"--max-size", "SIZE", "refuse an image whose files total more than this (default: 16G)"},
             {"--max-entries", "COUNT", "refuse an image with more entries (default: 1000000)"},
             {"--insecure", "", "pull: allow plain HTTP and unverified certificates"}}};
}

/// Calls `take` with the flag's value, if it was given.
template <typename Take>
void read_flag(const ParsedArguments& parsed, const std::string& flag, Take take) {
    try {
        if (parsed.has(flag)) take(parsed.flags.at(flag));
    } catch (const Error& error) {
        fail("{}: {}", flag, error.what());
    }
}

ImportRequest request_from(const ParsedArguments& parsed, const std::string& name,
                           const std::string& source) {
    using Text = const std::string&;
    ImportRequest request{.name = name, .source = source, .is_registry_insecure = parsed.has("--insecure")};
    read_flag(parsed, "--name", [&](Text text) { request.name = text; });
    read_flag(parsed, "--ref", [&](Text text) { request.choice.reference = text; });
    read_flag(parsed, "--platform", [&](Text text) { request.choice.platform = parse_platform(text); });
    read_flag(parsed, "--max-size",
              [&](Text text) { request.limits.size = text == "none" ? Limit<Bytes>() : parse_size(text); });
    read_flag(parsed, "--max-entries", [&](Text text) {
        request.limits.entries = text == "none" ? Limit<uint64_t>() : parse_count(text);
    });
    return request;
}

void report(const ParsedArguments& parsed, const StoredImage& image) {
    print(parsed.has("--json") ? as_json(image)
                               : fmt::format("imported {}: {} in {} entries\n", image.name,
                                             rounded_size(image.record.bytes), image.record.entries));
}

void import_action(const ParsedArguments& parsed, const Host& host) {
    sweep_after_exit(host);
    report(parsed, import_image(host, request_from(parsed, parsed.operands[1], parsed.operands[2])));
}

void pull_action(const ParsedArguments& parsed, const Host& host) {
    const std::string reference = parse_reference(parsed.operands[1]);
    sweep_after_exit(host);
    if (host.landlock_abi < least_landlock_abi)
        notice("degraded: this kernel has no Landlock of ABI 2 or later, so skopeo can reach your files");
    const Confine confine = [&](const Reach& reach) { confine_downloader(host.landlock_abi, reach); };
    report(parsed, pull_image(host, request_from(parsed, reference, reference), confine));
}

void list_action(const ParsedArguments& parsed, const Host& host) {
    const Store swept_afterwards(host);
    const Listing listing = list_images(host);
    print(parsed.has("--json") ? as_json(listing) : as_text(listing));
    for (const auto& [name, reason] : listing.unreadable) notice(reason);
}

void remove_action(const ParsedArguments& parsed, const Host& host) {
    require_image_name(parsed.operands[1]);
    Store(host).remove(parsed.operands[1]);
}

struct Subcommand {
    std::string_view name;
    std::string_view operands;
    std::string_view flags;
    void (*run)(const ParsedArguments&, const Host&);
};
constexpr Subcommand actions[] = {
    {"import", "NAME SOURCE", "--json --ref --platform --max-size --max-entries", import_action},
    {"pull", "REF", "--json --name --platform --max-size --max-entries --insecure", pull_action},
    {"list", "", "--json", list_action},
    {"rm", "NAME", "", remove_action},
};

const Subcommand& find_action(const std::vector<std::string>& operands) {
    std::vector<std::string_view> names;
    for (const Subcommand& action : actions) {
        if (!operands.empty() && action.name == operands.front()) return action;
        names.push_back(action.name);
    }
    if (operands.empty()) fail("image needs one of {}; see `agentbox image --help`", fmt::join(names, ", "));
    fail("unknown action '{}'; did you mean '{}'?", operands.front(), nearest(operands.front(), names));
}

}  // namespace

int image_main(Arguments arguments) {
    const ParsedArguments parsed = parse_arguments(syntax(), arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    const Subcommand& action = find_action(parsed.operands);
    if (parsed.operands.size() != 1 + split(action.operands, ' ').size()) {
        fail("image {} takes {}; see `agentbox image --help`", action.name,
             action.operands.empty() ? "no operand" : action.operands);
    }
    for (const auto& [flag, value] : parsed.flags) {
        if (!contains(split(action.flags, ' '), flag))
            fail("image {} takes no {}; remove it", action.name, flag);
    }
    action.run(parsed, probe_host());
    return 0;
}

}  // namespace agentbox
