#include "policy/layers.hpp"

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t deepest_extends = 16;

/// A bare name is never a file, or a repository could plant one called "ci" and widen its own sandbox.
bool names_a_file(std::string_view reference) {
    return reference.find('/') != std::string_view::npos || reference.ends_with(".toml");
}

std::string folder_of(const std::string& file) {
    return file.substr(0, file.rfind('/') + 1);
}

class Layering {
public:
    explicit Layering(const ProfileStore& store) : store_(store) {}

    /// `asked_at` is the place of the `extends` line, if there is one.
    void add(const std::string& reference, const std::string& asked_at = {}) {
        Source source;
        try {
            source = find(reference);
            if (contains(chain_, source.label)) fail("{} extends itself", source.label);
            if (chain_.size() == deepest_extends)
                fail("extends goes more than {} profiles deep", deepest_extends);
        } catch (const Error& error) {
            fail("{}{}{}", asked_at, asked_at.empty() ? "" : ": ", error.what());
        }
        const ProfileFile profile = parse_profile(source.text, source.label);
        if (!profile.extends.empty()) {
            const bool relative = names_a_file(profile.extends) && !profile.extends.starts_with('/') &&
                                  !profile.extends.starts_with("~/");
            chain_.push_back(source.label);
            add(relative ? folder_of(source.label) + profile.extends : profile.extends,
                profile.extends_origin.place);
            chain_.pop_back();
        }
        for (const auto& [setting, origin] : profile.settings) apply_setting(policy, setting, origin);
    }

    Policy policy;

private:
    struct Source {
        std::string label;
        std::string text;
    };

    Source read(const std::string& path) {
        policy.files.push_back(path);
        return {path, store_.read(path)};
    }

    bool is_being_read(const std::string& path) const { return contains(chain_, path); }

    Source find(const std::string& reference) {
        if (names_a_file(reference)) return read(reference);
        const auto installed =
            is_level(reference) ? std::map<std::string, std::string>() : store_.installed();
        const auto own = installed.find(reference);
        // A profile that extends its own name means the built-in one.
        if (own != installed.end() && !is_being_read(own->second)) return read(own->second);
        std::vector<std::string_view> names;
        for (const BuiltinProfile& builtin : builtin_profiles()) {
            if (builtin.name == reference) return {reference, std::string(builtin.text)};
            names.push_back(builtin.name);
        }
        if (own != installed.end()) fail("{} extends itself", own->second);
        for (const auto& [name, path] : installed) names.push_back(name);
        fail("no profile is named '{0}'; did you mean '{1}'? For a file, write ./{0}", reference,
             nearest(reference, names));
    }

    const ProfileStore& store_;
    std::vector<std::string> chain_;
};

}  // namespace

bool is_level(std::string_view name) {
    return name == "low" || name == "medium" || name == "high" || name == "critical";
}

const std::vector<BuiltinProfile>& builtin_profiles() {
    static const std::vector<BuiltinProfile> profiles{
#include "builtin_profiles.inc"
    };
    return profiles;
}

Policy build_policy(const ProfileStore& store, const std::vector<std::string>& profiles,
                    const std::vector<PlacedSetting>& flags) {
    const std::string bottom = "high";
    Layering layering(store);
    if (profiles.empty() || profiles.front() != bottom) layering.add(bottom);
    for (const std::string& profile : profiles) layering.add(profile);
    Policy policy = std::move(layering.policy);
    policy.name = profiles.empty() ? bottom : profiles.back();
    for (const auto& [setting, origin] : flags) apply_setting(policy, setting, origin);
    return policy;
}

}  // namespace agentbox
