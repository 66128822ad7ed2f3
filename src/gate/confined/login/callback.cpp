#include "gate/confined/login/callback.hpp"

#include "gate/confined/http/message.hpp"
#include "gate/confined/inside.hpp"
#include "gate/confined/login/token_message.hpp"

namespace agentbox::gate {
namespace {

constexpr unsigned see_other = 303;

/// The query with a placeholder for its code. Nothing if it has no real code.
std::optional<std::string> hide_code(Logins& logins, std::string_view target) {
    const size_t mark = target.find('?');
    if (mark == std::string_view::npos) return std::nullopt;
    auto query = TokenMessage::parse(form_type, target.substr(mark + 1));
    if (!query) throw Failure(Status::bad_request, "a callback's query is malformed");
    const std::string code = query->text("code");
    if (code.empty() || logins.code_behind(code) != code) return std::nullopt;
    query->members["code"] = logins.keep_code(code);
    return '?' + query->body();
}

/// The command writes this page, and the user's browser shows it outside the sandbox. A script there could
/// reach any host, read the cookies of localhost, or stay as a service worker and see the next login's code.
std::string inert_head(const Head& given) {
    Head head;
    head.status = given.status;
    head.reason = given.reason;
    for (const char* name : {"Content-Type", "Content-Length", "Content-Encoding", "Location"}) {
        if (given.count(name) > 0) head.set(name, given.get(name));
    }
    head.set("Content-Security-Policy",
             "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:");
    head.set("Cache-Control", "no-store");
    head.set("Connection", "close");  // the server may keep its end open, but we carry one request
    return serialize(head);
}

std::string redirect_to(const std::string& query) {
    Head head;
    head.status = see_other;
    head.reason = "See Other";
    head.set("Location", query);
    head.set("Content-Length", "0");
    return inert_head(head);
}

}  // namespace

Task<> serve_callback(Context& gate, Session& session, Socket& browser, uint16_t port) {
    browser.meter(gate.budget, gate.supervisor, fmt::format("callback port {}", port));
    MessageReader request(browser, MessageReader::Kind::request);
    const bool arrived = co_await request.read_head();
    if (!arrived || request.head().method != "GET" || !request.is_done()) co_return;
    browser.count();
    Head& head = request.head();
    // By a redirect, because a page can learn its own address, and pass it on.
    const std::optional<std::string> query = hide_code(gate.secrets.logins(), head.target);
    if (query) {
        const std::string redirect = redirect_to(*query);
        co_await browser.write(redirect);
        co_return co_await browser.linger();
    }
    // A browser sends the cookies of every server on localhost, whatever its port.
    for (const char* name : {"Cookie", "Authorization", "Referer", "Upgrade"}) head.erase(name);
    head.set("Connection", "close");
    const SocketPtr server = co_await connect_inside(gate, session, port);
    if (!server) co_return;
    const std::string bytes = serialize(head);
    co_await server->write(bytes);

    MessageReader response(*server, MessageReader::Kind::response);
    const bool answered = co_await response.read_head();
    // After an interim head, the browser would take what follows for a head that we have not written.
    if (!answered || response.head().status / 100 <= 1) co_return;
    for (std::string piece = inert_head(response.head()); !piece.empty();) {
        co_await browser.write(piece);
        piece = co_await response.read_body();
    }
    co_await browser.linger();
}

}  // namespace agentbox::gate
