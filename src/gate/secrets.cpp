#include "gate/secrets.hpp"

#include "gate/base64.hpp"
#include "gate/failure.hpp"
#include "gate/http.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

using namespace std::chrono_literals;

constexpr size_t longest_secret = 16 * 1024;
constexpr size_t most_values_kept = 64;
constexpr size_t most_basic_forms = 64;
constexpr std::string_view basic = "basic ";

std::string read_secret_file(const Path& path) {
    const Fd file = open_at(AT_FDCWD, path.str(), O_RDONLY | O_NONBLOCK | O_NOCTTY);
    auto content = file ? read_all(file.get(), 2 * longest_secret) : std::nullopt;
    if (!content) throw SystemError("read", errno, path.str());
    return *content;
}

/// What a field of the form "Basic ..." decodes to.
std::optional<std::string> basic_pair(const Field& field) {
    if (lower_case(field.value.substr(0, basic.size())) != basic) return std::nullopt;
    return from_base64(trim(std::string_view(field.value).substr(basic.size())));
}

bool mentions(const Field& field, const std::string& placeholder) {
    return basic_pair(field).value_or(field.value).find(placeholder) != std::string::npos ||
           field.value.find(placeholder) != std::string::npos;
}

std::string replaced_in_field(std::string text, const std::string& from, const std::string& to) {
    for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
        text.replace(at, from.size(), to);
        if (text.size() > largest_head / 2) throw Failure(Status::head_too_large, "a field grows too large");
    }
    return text;
}

}  // namespace

Secrets::Secrets(const std::vector<Credential>& credentials, const Host& host, Activity& activity)
    : credentials_(credentials), host_(host), activity_(activity) {
    for (const Credential& each : credentials)
        secrets_.emplace(each.name, Secret{each.name, each.source, "agentbox_" + random_name(31)});
}

void Secrets::locate_file(const std::string& name, const Path& file) {
    secrets_.at(name).file = file;
}

std::string Secrets::placeholder_of(const std::string& name) const {
    return secrets_.at(name).placeholder;
}

std::string Secrets::fetch(const Secret& secret) const try {
    const SecretSource& source = secret.source;
    std::string raw;
    if (source.kind == SecretSource::Kind::variable) {
        raw = host_.variable(source.text);
        if (raw.empty()) fail("the variable {} is not set; export it before the run", source.text);
    } else if (source.kind == SecretSource::Kind::file) {
        raw = read_secret_file(secret.file);
    } else if (shell_) {
        try {
            raw = shell_->run(source.text, {});
        } catch (const Error& error) {
            fail("its command {}; run it yourself, from /, to see why", error.what());
        }
    }
    std::string value(trim(raw));
    if (value.empty() || value.size() > longest_secret ||
        any_of(value, [](char c) { return c < ' ' || c > '~'; })) {
        if (source.kind == SecretSource::Kind::command && !value.empty()) revoke(secret, value);
        fail("it must be one line of 1 to {} printable ASCII characters, as it goes into a header",
             longest_secret);
    }
    return value;
} catch (const Error& error) {
    fail("cannot get the secret {}: {}", secret.name, error.what());
}

void Secrets::revoke(const Secret& secret, const std::string& value) const noexcept {
    try {
        if (shell_ && !secret.source.revoke.empty()) shell_->run(secret.source.revoke, value);
    } catch (const std::exception& error) {
        notice(fmt::format("the secret {} may still be valid: its revoke command {}; revoke it yourself",
                           secret.name, error.what()));
    }
}

void Secrets::fetch_all(HostShell shell) {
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
        const auto now = Clock::now();
        if (!secret.values.empty()) continue;
        adopt(secret, fetch(secret), now);
        if (secret.values.back().size() < Activity::shortest_distinct_secret)
            notice("the secret " + name +
                   " is too short to hide: responses may hold it by chance, and get changed");
    }
}

void Secrets::revoke_all() noexcept {
    for (auto& [name, secret] : secrets_) {
        for (const std::string& value : secret.values) revoke(secret, value);
        secret.values.clear();
    }
}

void Secrets::adopt(Secret& secret, const std::string& value, Clock::time_point asked_at) {
    if (std::erase(secret.values, value) == 0) activity_.note_secret(secret.name, value);
    secret.values.push_back(value);
    if (secret.source.lifetime) secret.expires = asked_at + *secret.source.lifetime;
    list_substitutions();
}

void Secrets::conceal_basic(const Substitution& form) {
    if (contains(basic_forms_, form)) return;
    // The command can make up any number of Basic forms. One that drops out here is still caught
    // by the base64 forms of its secret.
    if (basic_forms_.size() == most_basic_forms) basic_forms_.pop_front();
    basic_forms_.push_back(form);
    list_substitutions();
}

void Secrets::conceal(const Substitution& form) {
    lasting_.push_back(form);
    list_substitutions();
}

void Secrets::list_substitutions() {
    substitutions_ = lasting_;
    substitutions_.insert(substitutions_.end(), basic_forms_.begin(), basic_forms_.end());
    for (const auto& [name, secret] : secrets_) {
        for (const std::string& value : secret.values) {
            const Substitutions forms = forms_of(value, secret.placeholder);
            substitutions_.insert(substitutions_.end(), forms.begin(), forms.end());
        }
    }
}

Task<> Secrets::refresh(Loop& loop, Denials& denials, Secret& secret) {
    const auto asked_at = Clock::now();
    while (secret.is_being_fetched) co_await loop.sleep(10ms);
    if (asked_at < secret.expires) co_return;

    bool is_fresh = false;
    if (Clock::now() >= secret.next_try) {
        std::string value;
        // Old values stay valid for requests under way, and hidden, until there are too many.
        const bool drops_oldest = secret.values.size() == most_values_kept;
        const std::function<void()> work = [&] {
            value = fetch(secret);
            if (drops_oldest && value != secret.values.front()) revoke(secret, secret.values.front());
        };
        secret.is_being_fetched = true;
        try {
            const auto started = Clock::now();
            co_await loop.offload(work);
            if (drops_oldest) secret.values.pop_front();
            adopt(secret, value, started);
            is_fresh = true;
        } catch (const std::exception& error) {
            denials.warn(error.what());
            secret.next_try = Clock::now() + 1s;
        }
        secret.is_being_fetched = false;
    }
    if (!is_fresh)
        throw Failure(Status::bad_gateway, secret.name + " has expired and cannot be fetched anew");
}

void Secrets::swap_in(const Secret& secret, Field& field) {
    const auto pair = basic_pair(field);
    if (!pair || pair->find(secret.placeholder) == std::string::npos) {
        field.value = replaced_in_field(field.value, secret.placeholder, secret.values.back());
        return;
    }
    const std::string real = to_base64(replaced_in_field(*pair, secret.placeholder, secret.values.back()));
    // The pair may hold another secret that was swapped in just before.
    conceal_basic({real, to_base64(Scrubber(substitutions_).finish(*pair))});
    field.value = field.value.substr(0, basic.size()) + real;
}

bool Secrets::is_granted(const Secret& secret, const Endpoint& target, Scheme scheme,
                         const Field& field) const {
    return any_of(credentials_, [&](const Credential& each) {
        return each.name == secret.name && each.is_for(target, scheme) &&
               (each.header.empty() || lower_case(each.header) == lower_case(field.name));
    });
}

Task<> Secrets::inject(Loop& loop, Denials& denials, const WebRequest& request, Head& head) {
    const Endpoint& target = request.target;
    const Endpoint over_tls{target.host, target.port == http_port ? https_port : target.port};
    size_t swapped_bytes = 0;
    for (auto& entry : secrets_) {
        Secret& secret = entry.second;
        bool is_fresh = false;
        for (Field& field : head.fields) {
            if (!mentions(field, secret.placeholder)) continue;
            if (is_granted(secret, target, request.scheme, field)) {
                if (!std::exchange(is_fresh, true)) {
                    co_await refresh(loop, denials, secret);
                    activity_.count_credential(secret.name, target.str());
                }
                swap_in(secret, field);
                swapped_bytes += field.value.size();
                if (swapped_bytes > largest_head)
                    throw Failure(Status::head_too_large, "the fields grow too large");
            } else if (request.scheme == Scheme::http && is_granted(secret, over_tls, Scheme::https, field)) {
                denials.enforce(Refusal{target.str(), "the secret " + secret.name + " is sent over TLS only",
                                        fmt::format("--secret {}@http://{}", secret.name, target.str())});
            }
        }
    }
}

}  // namespace agentbox::gate
