#pragma once

#include "packages/logins.hpp"
#include "plan/plan.hpp"

namespace agentbox::packages {

/// A place that the user's settings tell a package manager to download from.
struct Registry {
    std::string address;
    std::string origin;   ///< the file or variable that names it
    RegistryLogin login;  ///< one in the address comes before this, and `netrc` after it
    const Netrc* netrc = nullptr;
    Words index_names;  ///< an address that ends in one of these is an index, whose files lie beside it
    Words posts;        ///< paths below the address at which a POST only reads
    Words denied;       ///< paths below it at which a GET gives the right to write
};

/// What a tool is given where it will not run without a token. The gate replaces the whole header.
constexpr std::string_view placeholder_token = "agentbox_placeholder";

/// Turns the user's registries into rules and credentials for the gate, and settings for the tools inside.
class Registries {
public:
    Registries(UserSettings& settings, NetworkPolicy& network, PlanAdditions& additions)
        : user(settings), network_(network), additions_(additions) {}

    /// Allows downloads from `registry`, with its login. Gives the address as the sandbox may know it.
    std::string follow(const Registry& registry);
    /// Has the gate trust the certificates in a file, if that exists.
    void trust(const std::string& file);

    void write(const std::string& path, std::string content) {
        additions_.files[Path(path)] = std::move(content);
    }
    /// For a tool that looks only in HOME. Gives the file's other path, which works even if that is taken.
    std::string write_in_home(const std::string& name, std::string content);
    /// Does nothing if `value` is empty.
    void set(const std::string& variable, const std::string& value);

    UserSettings& user;

private:
    std::string refuse(const Registry& registry, std::string_view why);

    NetworkPolicy& network_;
    PlanAdditions& additions_;
};

// One for each value of packages.managers, in managers/.
void follow_apt(Registries& registries);
void follow_cargo(Registries& registries);
void follow_conda(Registries& registries);
void follow_go(Registries& registries);
void follow_huggingface(Registries& registries);
void follow_maven(Registries& registries);
void follow_npm(Registries& registries);
void follow_pypi(Registries& registries);

/// `policy` with the rules, credentials and certificates of the user's registries.
Policy with_registries(Policy policy, const Host& host, PlanAdditions& additions);

}  // namespace agentbox::packages
