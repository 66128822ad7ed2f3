// What the caller writes: units and profiles. And what the sandbox writes into our messages.

#include "../unit/fake_host.hpp"
#include "sys/text.hpp"
#include "target.hpp"

namespace agentbox::fuzz {
namespace {

template <typename Parse>
void check_unit(Parse parse, std::string_view text) {
    const auto value = accepted([&] { return parse(text); });
    if (!value) return;
    require(*value != decltype(parse(text))(), "a limit is above zero");
    require(accepted([&] { return parse(to_text(*value)); }) == value, "a unit reads back as it is shown");
}

void check_units(std::string_view text) {
    check_unit(parse_size, text);
    check_unit(parse_duration, text);
    check_unit(parse_count, text);
    check_unit(parse_cpus, text);
}

/// The policy that `text` gives over the defaults, as `profile show` prints it.
std::optional<std::string> shown(std::string_view text) {
    return accepted([&] {
        Policy policy;
        for (const auto& [setting, origin] : parse_profile(text, "p").settings)
            apply_setting(policy, setting, origin);
        return to_toml(policy);
    });
}

std::string as_saved_on_windows(std::string_view text) {
    std::string saved = "\xEF\xBB\xBF";
    for (const char letter : text) saved += letter == '\n' ? "\r\n" : std::string(1, letter);
    return saved;
}

void check_profile(std::string_view text) {
    const auto policy = shown(text);
    if (!policy) return;
    require(shown(*policy) == policy, "what 'profile show' prints gives the same policy");
    if (holds(text, "\r") || text.starts_with("\xEF\xBB\xBF")) return;
    require(shown(as_saved_on_windows(text)) == policy, "a byte-order mark and CRLF change nothing");
    if (text.ends_with('\n'))
        require(shown(text.substr(0, text.size() - 1)) == policy, "the final newline changes nothing");
}

std::vector<std::string> sample_profiles() {
    std::vector<std::string> samples{to_toml(testing::policy_with({}))};
    for (const BuiltinProfile& builtin : builtin_profiles()) samples.emplace_back(builtin.text);
    return samples;
}

void check_text(std::string_view bytes) {
    const std::string valid = valid_utf8(bytes);
    require(valid_utf8(valid) == valid, "mended text is UTF-8");
    const std::string visible = printable(bytes);
    require(valid_utf8(visible) == visible && printable(visible) == visible, "printable text stays as it is");
    require(!any_of(visible, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }) &&
                !holds(visible, "\xC2\x9B"),
            "no control character reaches a terminal");

    const Path path(bytes);
    const std::string framed = path.str() + '/';
    require(path.is_root() || !(holds(framed, "/../") || holds(framed, "/./") || holds(framed, "//")),
            "a path is in its normal form");
    require(Path(path.str()) == path && path.parent().contains(path), "a path lies in its parent");
    const Path elsewhere("/new/root");
    require(elsewhere.contains(path.rebased(Path(), elsewhere)), "a rebased path stays below its new top");
}

const Target units("units", check_units);
const Target profile("profile", check_profile, sample_profiles);
const Target text("text", check_text);

}  // namespace
}  // namespace agentbox::fuzz
