#include "gate/confined/login/callback.hpp"

#include "gate/confined/http/message.hpp"
#include "gate/confined/inside.hpp"
#include "gate/confined/login/token_message.hpp"

namespace agentbox::gate {
namespace {

void hide_code(Logins& logins, std::string& target) {
    const size_t mark = target.find('?');
    if (mark == std::string::npos) return;
    auto query = TokenMessage::parse(form_type, std::string_view(target).substr(mark + 1));
    if (!query) throw Failure(Status::bad_request, "a callback's query is malformed");
    if (query->members.contains("code")) query->members["code"] = logins.keep_code(query->text("code"));
    target = target.substr(0, mark + 1) + query->body();
}

}  // namespace

Task<> serve_callback(Context& gate, Session& session, Socket& browser, uint16_t port) {
    browser.meter(gate.budget, gate.supervisor, fmt::format("callback port {}", port));
    MessageReader request(browser, MessageReader::Kind::request);
    const bool arrived = co_await request.read_head();
    if (!arrived || request.head().method != "GET" || !request.is_done()) co_return;
    browser.count();
    Head& head = request.head();
    hide_code(gate.secrets.logins(), head.target);
    // A browser sends the cookies of every server on localhost, whatever its port. A Referer may hold the
    // code.
    for (const char* name : {"Cookie", "Authorization", "Referer", "Upgrade"}) head.erase(name);
    head.set("Connection", "close");
    const SocketPtr server = co_await connect_inside(gate, session, port);
    if (!server) co_return;
    const std::string bytes = serialize(head);
    co_await server->write(bytes);

    // A server may keep the connection open all the same, and the browser must not use it again.
    MessageReader response(*server, MessageReader::Kind::response);
    const bool answered = co_await response.read_head();
    if (!answered) co_return;
    for (const char* name : {"Transfer-Encoding", "Keep-Alive", "Set-Cookie"}) response.head().erase(name);
    response.head().set("Connection", "close");
    for (std::string piece = serialize(response.head()); !piece.empty();) {
        co_await browser.write(piece);
        piece = co_await response.read_body();
    }
    co_await browser.linger();
}

}  // namespace agentbox::gate
