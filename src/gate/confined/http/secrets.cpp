#include "gate/confined/http/secrets.hpp"

#include "gate/confined/failure.hpp"
#include "gate/confined/http/message.hpp"
#include "sys/base64.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_basic_forms = 64;
constexpr std::string_view basic = "basic ";

/// What a field of the form "Basic ..." decodes to.
std::optional<std::string> basic_pair(const Field& field) {
    if (lower_case(field.value.substr(0, basic.size())) != basic) return std::nullopt;
    return from_base64(trim(std::string_view(field.value).substr(basic.size())));
}

/// Of a Basic login, unless it is so short that a download may hold it by chance.
std::optional<std::string> password_in(const std::string& login) {
    constexpr size_t shortest = 12;
    std::string pair = from_base64(login).value_or("");
    if (pair.ends_with(':')) pair.pop_back();  // a token in place of the user's name
    const std::string password = pair.substr(pair.find(':') + 1);
    return password.size() < shortest ? std::nullopt : std::optional(password);
}

bool mentions(const Field& field, const std::string& placeholder) {
    return basic_pair(field).value_or(field.value).find(placeholder) != std::string::npos ||
           field.value.find(placeholder) != std::string::npos;
}

bool is_in_scope(const Credential& credential, const WebRequest& request) {
    return credential.is_for(request.target, request.scheme) &&
           credential.scope.allows(request.target, request.scheme, request.method, request.resource);
}

std::string replaced_in_field(std::string text, const std::string& from, const std::string& to) {
    for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
        text.replace(at, from.size(), to);
        if (text.size() > largest_head / 2) throw Failure(Status::head_too_large, "a field grows too large");
    }
    return text;
}

}  // namespace

Secrets::Secrets(Loop& loop, const Setup& setup, SupervisorLink& supervisor)
    : loop_(loop),
      credentials_(setup.policy.credentials),
      supervisor_(supervisor),
      logins_(setup.policy.logins, supervisor, std::bind_front(&Secrets::conceal, this)) {
    for (const auto& [name, placeholder] : setup.placeholders)
        secrets_.emplace(name, Secret{name, placeholder});
    // A proxy's error page may quote the request, login included.
    if (const auto& proxy = setup.proxies.for_http(); proxy && !proxy->basic_token.empty())
        lasting_.push_back({proxy->basic_token, "agentbox_withheld"});
    list_substitutions();
}

void Secrets::adopt(const SecretValue& newest) {
    Secret& secret = secrets_.at(newest.name);
    // Old values stay hidden for as long as the supervisor leaves them valid.
    std::erase(secret.values, newest.value);
    secret.values.push_back(newest.value);
    if (secret.values.size() > most_secret_values) secret.values.pop_front();
    secret.expires = newest.expires;
    list_substitutions();
}

void Secrets::conceal(const std::string& secret, const std::string& placeholder) {
    const Substitutions forms = forms_of(secret, placeholder);
    lasting_.insert(lasting_.end(), forms.begin(), forms.end());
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

void Secrets::list_substitutions() {
    substitutions_ = lasting_;
    substitutions_.insert(substitutions_.end(), basic_forms_.begin(), basic_forms_.end());
    for (const auto& entry : secrets_) {
        const Secret& secret = entry.second;
        const auto hide = [&](const std::string& value) {
            const Substitutions forms = forms_of(value, secret.placeholder);
            substitutions_.insert(substitutions_.end(), forms.begin(), forms.end());
        };
        // Some registries have a page that writes the caller's settings, with the password on its own.
        const bool is_basic = any_of(credentials_, [&](const Credential& each) {
            return each.name == secret.name && each.sent_after == "Basic ";
        });
        for (const std::string& value : secret.values) {
            hide(value);
            if (const auto password = is_basic ? password_in(value) : std::nullopt) hide(*password);
        }
    }
}

Task<> Secrets::refresh(Secret& secret) {
    const auto asked_at = Clock::now();
    while (secret.is_being_fetched) co_await loop_.sleep(10ms);
    if (asked_at < secret.expires) co_return;
    secret.is_being_fetched = true;
    co_await supervisor_.ask(Request::Kind::renew_secret, secret.name);
    secret.is_being_fetched = false;
    if (asked_at >= secret.expires)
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

bool Secrets::is_granted(const Secret& secret, const WebRequest& request, const Field& field) const {
    return any_of(credentials_, [&](const Credential& each) {
        return each.name == secret.name && !each.sent_after && is_in_scope(each, request) &&
               (each.header.empty() || lower_case(each.header) == lower_case(field.name));
    });
}

/// Of several credentials that match, the one with the longest path is the most specific.
Task<> Secrets::add_unasked(const WebRequest& request, Head& head) {
    const Credential* best = nullptr;
    for (const Credential& each : credentials_) {
        if (each.sent_after && is_in_scope(each, request) &&
            (best == nullptr || each.scope.prefix.strict.size() > best->scope.prefix.strict.size()))
            best = &each;
    }
    if (best == nullptr) co_return;
    Secret& secret = secrets_.at(best->name);
    co_await refresh(secret);
    supervisor_.queue(SecretUse{secret.name, request.target.str()});
    head.set(best->header, *best->sent_after + secret.values.back());
}

Task<> Secrets::inject(const WebRequest& request, Head& head) {
    const Endpoint& target = request.target;
    const WebRequest over_tls{{target.host, target.port == http_port ? https_port : target.port},
                              Scheme::https,
                              request.method,
                              request.resource};
    size_t swapped_bytes = 0;
    co_await add_unasked(request, head);
    co_await logins_.authorize(request, head);
    for (auto& entry : secrets_) {
        Secret& secret = entry.second;
        bool is_fresh = false;
        for (Field& field : head.fields) {
            if (!mentions(field, secret.placeholder)) continue;
            if (is_granted(secret, request, field)) {
                if (!std::exchange(is_fresh, true)) {
                    co_await refresh(secret);
                    supervisor_.queue(SecretUse{secret.name, target.str()});
                }
                swap_in(secret, field);
                swapped_bytes += field.value.size();
                if (swapped_bytes > largest_head)
                    throw Failure(Status::head_too_large, "the fields grow too large");
            } else if (request.scheme == Scheme::http && is_granted(secret, over_tls, field)) {
                supervisor_.enforce(Refusal{target.str(),
                                            "the secret " + secret.name + " is sent over TLS only",
                                            fmt::format("--secret {}@http://{}", secret.name, target.str())});
            }
        }
    }
}

}  // namespace agentbox::gate
