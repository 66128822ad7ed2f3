#include "plan/build_variables.hpp"

#include "policy/flag_text.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox {
namespace {

// clang-format off
constexpr std::string_view build_variables[] = {
    "CI", "DEBUG", "SOURCE_DATE_EPOCH", "NO_COLOR", "FORCE_COLOR", "CLICOLOR*", "POSIXLY_CORRECT", "*_NUM_THREADS",
    "CC", "CXX", "CPP", "FC", "AR", "LD", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS", "LDFLAGS", "LDLIBS", "*SAN_OPTIONS",
    "CMAKE_BUILD_*", "CMAKE_GENERATOR", "CMAKE_EXPORT_COMPILE_COMMANDS", "CTEST_PARALLEL_LEVEL",
    "CTEST_OUTPUT_ON_FAILURE", "GTEST_*",
    "PYTHONHASHSEED", "PYTHONWARNINGS", "PYTHONOPTIMIZE", "PYTHONUTF8", "PYTHONIOENCODING", "PYTHONUNBUFFERED",
    "PYTHONDONTWRITEBYTECODE", "PYTHONDEVMODE", "PYTHONSAFEPATH", "PYTHONFAULTHANDLER", "PYTHONINTMAXSTRDIGITS",
    "PYTEST_ADDOPTS", "PYTEST_PLUGINS", "DJANGO_SETTINGS_MODULE", "FLASK_APP", "FLASK_DEBUG", "TOXENV",
    "NODE_ENV", "BABEL_ENV", "APP_ENV", "RAILS_ENV", "RACK_ENV", "MIX_ENV", "BUNDLE_WITHOUT",
    "GOOS", "GOARCH", "GOARM", "GOAMD64", "GOFLAGS", "GOEXPERIMENT", "GODEBUG", "GOGC", "GOMAXPROCS", "CGO_*",
    "RUSTFLAGS", "RUSTDOCFLAGS", "RUST_BACKTRACE", "RUST_LOG", "RUST_MIN_STACK", "RUST_TEST_*", "RUSTUP_TOOLCHAIN",
    "CARGO_BUILD_TARGET", "CARGO_BUILD_JOBS", "CARGO_INCREMENTAL", "CARGO_PROFILE_*"};
/// Each has options for a runtime, which does not start if they name a file that it cannot find.
constexpr std::string_view option_variables[] = {
    "NODE_OPTIONS", "RUBYOPT", "PERL5OPT", "JAVA_OPTS", "JDK_JAVA_OPTIONS", "MAVEN_OPTS", "GRADLE_OPTS"};
/// Each lists the places where a program looks for code.
constexpr std::string_view search_variables[] = {
    "PYTHONPATH", "MYPYPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH", "R_LIBS", "BUNDLE_GEMFILE", "CPATH",
    "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE"};
// clang-format on

/// As in -DAPI_KEY=..., a URL with a login, or a word that no person chose.
bool may_hold_secret(const std::string& value) {
    constexpr std::string_view patterns[] = {
        "*key*=*", "*token*=*",      "*secret*=*", "*passw*=*", "*passphrase*=*", "*pass=*",     "*pwd=*",
        "*auth=*", "*credential*=*", "-*-key",     "-*-token",  "-*-secret",      "-*-password", "*://*@*"};
    const std::string lower = lower_case(value);
    return any_of(split(lower, ' '), [&](std::string_view word) { return matches_any(patterns, word); }) ||
           without_tokens(value) != value;
}

/// The first of `paths` that the host has and the sandbox will lack.
std::optional<Path> first_unseen(const Draft& draft, const std::vector<std::string_view>& paths) {
    const Path base = draft.host.current_folder.value_or(Path());
    for (const std::string_view path : paths) {
        const Resolved found = resolve(draft.files, path, base);
        const auto allows_it = [&](const PathRule& rule) {
            return rule.kind == PathRule::Kind::files && rule.path.contains(found.path);
        };
        const bool is_seen =
            draft.plan.abilities.has_namespaces
                ? draft.is_shown(found.path)
                : draft.is_granted(found.path) || any_of(draft.plan.landlock.rules, allows_it);
        if (found.exists() && !is_seen) return found.path;
    }
    return std::nullopt;
}

std::string without_existing(const Draft& draft, std::string text,
                             const std::vector<std::string_view>& paths) {
    for (const std::string_view path : paths) {
        const size_t at = text.find(path);
        if (at != std::string::npos && resolve(draft.files, path).exists())
            text.replace(at, path.size(), "/");
    }
    return text;
}

void pass_build_variable(Draft& draft, const std::string& name, const std::string& value) {
    const EnvironmentPolicy& given = draft.policy.environment;
    if (contains(given.pass, name) || given.set.contains(name)) return;
    const bool is_search_path = contains(search_variables, name);
    std::vector<std::string_view> paths =
        is_search_path ? split(value, ':') : std::vector<std::string_view>();
    if (contains(option_variables, name)) {
        for (const std::string_view word : split(value, ' ')) {
            if (const size_t slash = word.find('/');
                slash != std::string_view::npos && !word.substr(0, slash).ends_with('.'))
                paths.push_back(word.substr(slash, word.find_first_of("\"'=", slash) - slash));
        }
    }
    const std::optional<Path> unseen = first_unseen(draft, paths);
    // The name of a folder may well look random.
    const bool has_secret = holds_known_token(value) ||
                            (!is_search_path && may_hold_secret(without_existing(draft, value, paths)));
    if (has_secret) {
        draft.plan.notices.push_back(
            fmt::format("{0} is not passed on, since it may hold a secret; pass it with -e {0}", name));
        return;
    }
    if (unseen)
        draft.plan.notices.push_back(fmt::format("{} {}names {}, which the sandbox lacks; add {}", name,
                                                 is_search_path ? "" : "is not passed on, since it ", *unseen,
                                                 FlagUse{"--ro", unseen->str()}.str()));
    if (!is_search_path && unseen) return;
    // A cache may have added an option of its own.
    const auto [ours, is_new] = draft.tool_environment.emplace(name, value);
    if (!is_new && contains(option_variables, name)) ours->second = value + ' ' + ours->second;
}

}  // namespace

void pass_build_variables(Draft& draft) {
    if (draft.root) return;
    for (const auto& [name, value] : draft.host.environment) {
        if (matches_any(build_variables, name) || contains(option_variables, name) ||
            contains(search_variables, name))
            pass_build_variable(draft, name, value);
    }
}

}  // namespace agentbox
