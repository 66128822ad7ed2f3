#include "gate/supervisor/secret_store.hpp"

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

using namespace std::chrono_literals;

constexpr size_t longest_secret = 16 * 1024;
/// Ordinary text may hold a shorter one by chance.
constexpr size_t shortest_distinct_secret = 8;
constexpr auto patience_with_commands = 30s;

std::string read_secret_file(const Path& path) {
    const Fd file = open_at(AT_FDCWD, path.str(), O_RDONLY | O_NONBLOCK | O_NOCTTY);
    auto content = file ? read_all(file.get(), 2 * longest_secret) : std::nullopt;
    if (!content) throw SystemError("read", errno, path.str());
    return *content;
}

}  // namespace

SecretStore::SecretStore(const std::vector<Credential>& credentials, const Host& host, OnValue on_value)
    : host_(host), on_value_(std::move(on_value)) {
    for (const Credential& each : credentials) secrets_.emplace(each.name, Secret{each.name, each.source});
}

void SecretStore::keep_only(const std::map<std::string, std::string>& placeholders) {
    std::erase_if(secrets_, [&](const auto& entry) { return !placeholders.contains(entry.first); });
}

void SecretStore::run(const std::string& line, std::string_view input, const OnEnd& on_end) {
    try {
        Command command{shell_.value().start(line, input), Clock::now() + patience_with_commands, on_end};
        commands_.push_back(std::make_shared<Command>(std::move(command)));
    } catch (const Error& error) {
        on_end({}, error.what());
    }
}

void SecretStore::watch(Poller& poller) {
    for (const std::shared_ptr<Command>& command : commands_) {
        const auto end = [this, command](const std::optional<std::string>& failure) {
            if (commands_.remove(command) > 0) command->on_end(command->process->output(), failure);
        };
        command->process->watch(poller, [end, command] { end(command->process->failure()); });
        poller.at(command->deadline,
                  [end] { end(fmt::format("took more than {} seconds", patience_with_commands.count())); });
    }
}

void SecretStore::wait_for_commands() {
    for (Poller poller; !commands_.empty(); poller.wait()) watch(poller);
}

void SecretStore::fetch(Secret& secret, const OnFetched& on_fetched) {
    const SecretSource& source = secret.source;
    const auto finish = [this, &secret, on_fetched, asked_at = Clock::now()](const auto& read) {
        std::optional<std::string> failure;
        try {
            adopt(secret, std::string(trim(read())), asked_at);
        } catch (const Error& error) {
            failure = fmt::format("cannot get the secret {}: {}", secret.name, error.what());
        }
        on_fetched(failure);
    };
    if (source.kind == SecretSource::Kind::value) return finish([&] { return source.text; });
    if (source.kind == SecretSource::Kind::file) return finish([&] { return read_secret_file(secret.file); });
    if (source.kind == SecretSource::Kind::variable) {
        return finish([&] {
            std::string value = host_.variable(source.text);
            if (value.empty()) fail("the variable {} is not set; export it before the run", source.text);
            return value;
        });
    }
    run(source.text, {}, [finish](const std::string& output, const std::optional<std::string>& failure) {
        finish([&] {
            if (failure) fail("its command {}; run it yourself, from /, to see why", *failure);
            return output;
        });
    });
}

void SecretStore::adopt(Secret& secret, const std::string& value, Clock::time_point asked_at) {
    if (value.empty() || value.size() > longest_secret ||
        any_of(value, [](char c) { return c < ' ' || c > '~'; })) {
        if (secret.source.kind == SecretSource::Kind::command && !value.empty()) revoke(secret, value);
        fail("it must be one line of 1 to {} printable ASCII characters, as it goes into a header",
             longest_secret);
    }
    std::erase(secret.values, value);
    secret.values.push_back(value);
    // Old values stay valid for requests under way, until there are too many.
    if (secret.values.size() > most_secret_values) {
        revoke(secret, secret.values.front());
        secret.values.pop_front();
    }
    if (value.size() >= shortest_distinct_secret) names_.emplace(value, secret.name);
    if (secret.source.lifetime) secret.expires = asked_at + *secret.source.lifetime;
    on_value_({secret.name, value, secret.expires});
}

void SecretStore::revoke(const Secret& secret, const std::string& value) {
    if (secret.source.revoke.empty()) return;
    run(secret.source.revoke, value,
        [&secret](const std::string&, const std::optional<std::string>& failure) {
            if (!failure) return;
            notice(fmt::format("the secret {} may still be valid: its revoke command {}; revoke it yourself",
                               secret.name, *failure));
        });
}

void SecretStore::fetch_all(HostShell shell) {
    shell_ = std::move(shell);
    for (const auto& entry : secrets_) {
        // After `--secret $TOKEN@host` the name is the secret, and must not reach a message.
        const std::string& name = entry.first;
        const bool is_a_value =
            any_of(host_.environment, [&](const auto& variable) { return variable.second == name; });
        const bool looks_random = name.size() >= 20 && any_of(name, ::islower) && any_of(name, ::isdigit);
        const SecretSource& source = entry.second.source;
        if ((is_a_value || looks_random) && source.kind == SecretSource::Kind::variable &&
            host_.variable(source.text).empty())
            fail(
                "a secret's variable is not set; give --secret the name, not the value, and export the "
                "variable");
    }
    for (auto& [name, secret] : secrets_) {
        if (!secret.values.empty()) continue;
        std::optional<std::string> failure;
        fetch(secret, [&](const std::optional<std::string>& why) { failure = why; });
        wait_for_commands();
        if (failure) throw Error(*failure);
        if (secret.values.back().size() < shortest_distinct_secret)
            notice("the secret " + name +
                   " is too short to hide: responses may hold it by chance, and get changed");
    }
}

void SecretStore::renew(const std::string& name, const OnFetched& on_fetched) {
    Secret& secret = secrets_.at(name);
    if (Clock::now() < std::max(secret.expires, secret.next_try)) return on_fetched(std::nullopt);
    secret.next_try = Clock::time_point::max();
    fetch(secret, [&secret, on_fetched](const std::optional<std::string>& failure) {
        secret.next_try = Clock::now() + (failure ? 1s : 0s);
        on_fetched(failure);
    });
}

void SecretStore::revoke_all() noexcept try {
    wait_for_commands();  // a value that is being fetched must be revoked too
    for (auto& [name, secret] : secrets_) {
        for (const std::string& value : std::exchange(secret.values, {})) {
            revoke(secret, value);
            wait_for_commands();
        }
    }
} catch (const std::exception& error) {
    notice(fmt::format("the secrets may still be valid: {}; revoke them yourself", error.what()));
}

std::vector<SecretValue> SecretStore::newest_values() const {
    std::vector<SecretValue> values;
    for (const auto& [name, secret] : secrets_) {
        if (!secret.values.empty()) values.push_back({name, secret.values.back(), secret.expires});
    }
    return values;
}

std::optional<std::string> SecretStore::find_in(std::string_view text) const {
    for (const auto& [value, name] : names_) {
        if (text.find(value) != std::string_view::npos) return name;
    }
    return std::nullopt;
}

}  // namespace agentbox::gate
