#include "gate/confined/http/exchange.hpp"

#include "gate/confined/http/body_scrubber.hpp"
#include "gate/confined/http/websocket_scrubber.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

using namespace std::chrono_literals;

constexpr unsigned first_unsuccessful = 300;
constexpr unsigned proxy_wants_login = 407;

}  // namespace

void strip_connection_fields(Head& head) {
    for (const std::string& name : head.items("Connection")) head.erase(name);
    for (const char* name :
         {"Connection", "Keep-Alive", "Upgrade", "TE", "Transfer-Encoding", "Content-Length",
          "Proxy-Connection", "Proxy-Authorization", "Proxy-Authenticate"}) {
        head.erase(name);
    }
}

Task<> Exchange::run() {
    client_.watch([this] { server_.cut(client_.reset_code()); });
    Head request = client_.head();
    if (const auto length = client_.content_length()) request.set("Content-Length", std::to_string(*length));
    server_.put_head(std::move(request), client_.has_more_than_head());
    const std::function<void()> cut = [this] {
        client_.cut(server_.reset_code());
        server_.cut(client_.reset_code());
    };
    // At the same time, because a server may answer before the body ends, or before it begins.
    co_await session_.loop.both(send_request(), answer(), cut);
}

Task<> Exchange::send_request() {
    bool server_listens = true;
    for (bool is_first = true, has_ended = false; !has_ended; is_first = false) {
        if (!is_first || client_.has_body_ready()) {
            const std::string piece = co_await client_.read_body();
            has_ended = client_.is_done();
            if (server_listens) server_.put_body(piece);
        }
        if (has_ended && server_listens) {
            Head trailers;
            if (terms_.passes_trailers) trailers.fields = client_.trailers();
            strip_connection_fields(trailers);
            trailers.erase("Host");
            server_.put_end(trailers.fields);
        }
        try {
            if (server_listens) co_await server_.flush();
        } catch (const Disconnected&) {
            server_listens = false;  // its answer may still be there to read
        }
    }
    request_is_sent_ = server_listens;
    if (request_is_sent_ && terms_.upgrade.empty() && client_.connection() != nullptr &&
        server_.connection() != nullptr)
        co_await pass_hang_up(*client_.connection(), *server_.connection());
}

/// That is how an HTTP/1 client cancels a request. It may only have stopped sending, so the server decides.
Task<> Exchange::pass_hang_up(Stream& client, Stream& server) {
    while (!is_over_ && client.is_quiet()) co_await client.socket().pollable().wait(Direction::read);
    if (!is_over_ && !client.has_unread()) co_await server.close_write();
}

Task<> Exchange::answer() {
    co_await pass_response_or_failure();
    is_over_ = true;
    if (Stream* client = client_.connection()) client->socket().pollable().interrupt();
}

Task<> Exchange::pass_response_or_failure() {
    try {
        co_await pass_response();
        co_return;
    } catch (const Failure& failure) {
        // A server may close a kept connection just as a request arrives, or reset a stream. A client that
        // sees the same knows whether to try again.
        const bool can_mirror =
            client_.version() == HttpVersion::http2 ? server_.reset_code().has_value() : terms_.is_reused;
        const bool is_cut = dynamic_cast<const Disconnected*>(&failure) != nullptr;
        const bool can_tell =
            !has_answered_ || (client_.version() == HttpVersion::http2 && is_grpc(server_.head()));
        if ((is_cut && can_mirror) || !can_tell) throw;
        gate_.report(failure);
        server_.cut(std::nullopt);
        if (has_answered_) {
            client_.put_end(grpc_status_of(failure));
        } else {
            client_.put_failure(failure);
        }
    }
    co_await client_.flush();
}

Task<> Exchange::pass_response() {
    for (;;) {
        const bool arrived = co_await server_.read_head();
        if (!arrived) throw Disconnected();
        terms_.is_reused = false;
        Head& head = server_.head();
        if (head.status == proxy_wants_login && terms_.is_forwarded)
            throw Failure(Status::bad_gateway,
                          "the caller's proxy answered 407; check the login in http_proxy");
        if (head.status == switching_protocols) co_return co_await pass_upgraded();
        if (!head.is_interim()) break;
        strip_connection_fields(head);
        put_head(head, false);
        co_await client_.flush();
    }
    co_await pass_final_response();
    if (request_is_sent_) co_return;
    // A server that has refused may never read the rest of the request. In HTTP/2 it can say so.
    if (const auto code = server_.reset_code(); code && client_.version() == HttpVersion::http2)
        client_.cut(code);
    if (server_.head().status >= first_unsuccessful) server_.cut(std::nullopt);
}

Task<> Exchange::pass_final_response() {
    Head head = server_.head();
    const bool has_body = server_.has_more_than_head();
    std::optional<uint64_t> length = server_.content_length();
    std::optional<BodyScrubber> scrubber;
    std::string start;
    if (terms_.hides_secrets && !server_.is_done() && client_.head().method != "HEAD" &&
        status_allows_body(head.status)) {
        scrubber.emplace(gate_.secrets.substitutions(), head, length.has_value());
        if (!scrubber->keeps_length()) length.reset();
        if (length) start = co_await read_short_body(*length);
        if (length && start.size() == *length) {
            start = Scrubber(gate_.secrets.substitutions()).finish(start);
            length = start.size();
            scrubber.reset();
        }
    }
    strip_connection_fields(head);
    if (length) head.set("Content-Length", std::to_string(*length));
    put_head(std::move(head), has_body);
    has_answered_ = true;
    BodyScrubber* filter = scrubber ? &*scrubber : nullptr;
    co_await pass_body(std::move(start), filter);
}

/// Once its length is announced, a body has room only for a placeholder of the secret's size. So the head
/// waits for a body that is short and comes at once. Gives as much as has come.
Task<std::string> Exchange::read_short_body(uint64_t length) {
    constexpr uint64_t longest = 128 * 1024;
    constexpr auto patience_for_start = 1s;
    constexpr auto patience_for_rest = 100ms;
    std::string body;
    for (auto deadline = Clock::now() + patience_for_start; length <= longest && body.size() < length;) {
        const bool is_ready = co_await server_.wait_for_body(deadline);
        if (!is_ready) break;
        if (body.empty()) deadline = Clock::now() + patience_for_rest;
        const std::string piece = co_await server_.read_body();
        if (piece.empty()) break;
        body += piece;
    }
    co_return body;
}

/// `piece` is what has been read of it so far.
Task<> Exchange::pass_body(std::string piece, BodyScrubber* scrubber) {
    constexpr size_t most_gathered = 16 * 1024;
    size_t gathered = 0;
    do {
        std::optional<std::string> clean;
        if (scrubber != nullptr) {
            scrubber->feed(std::move(piece));
            clean = scrubber->next();
        } else {
            clean = std::move(piece);
        }
        for (; clean; clean = scrubber != nullptr ? scrubber->next() : std::nullopt) {
            client_.put_body(*clean);
            gathered += clean->size();
            if (gathered < most_gathered) continue;
            gathered = 0;
            co_await client_.flush();
        }
        // What has arrived together leaves together, and nothing waits for what has not. What came before a
        // cut leaves too.
        if (!server_.has_body_ready()) co_await client_.flush();
        piece = co_await server_.read_body();
    } while (!piece.empty());
    if (scrubber != nullptr) client_.put_body(scrubber->finish());
    Head trailers{.fields = server_.trailers()};
    strip_connection_fields(trailers);
    scrub(trailers.fields);
    client_.put_end(trailers.fields);
    co_await client_.flush();
}

Task<> Exchange::pass_upgraded() {
    if (terms_.upgrade.empty() || lower_case(server_.head().get("Upgrade")) != terms_.upgrade ||
        !request_is_sent_)
        throw Failure(Status::bad_gateway, "a server switched to a protocol that was not asked for");
    put_head(server_.head(), false);
    has_answered_ = true;
    co_await client_.flush();
    Stream& client = *client_.connection();
    Stream& server = *server_.connection();
    if (!terms_.hides_secrets) co_return co_await relay(session_, gate_.pipes, client, server);
    const std::function<void()> cut = [this] { session_.cut(); };
    co_await session_.loop.both(pump(gate_.pipes, client, server), pass_scrubbed_websocket(server, client),
                                cut);
}

Task<> Exchange::pass_scrubbed_websocket(Stream& from, Stream& to) {
    WebSocketScrubber scrubber(gate_.secrets.substitutions());
    for (;;) {
        const std::string bytes = co_await from.read();
        if (bytes.empty()) break;
        const std::string clean = scrubber.feed(bytes);
        co_await to.write(clean);
    }
    co_await to.close_write();
}

void Exchange::put_head(Head head, bool has_body) {
    if (terms_.hides_secrets) head.reason = Scrubber(gate_.secrets.substitutions()).finish(head.reason);
    scrub(head.fields);
    client_.put_head(std::move(head), has_body);
}

void Exchange::scrub(std::vector<Field>& fields) const {
    if (!terms_.hides_secrets) return;
    Scrubber scrubber(gate_.secrets.substitutions());
    for (Field& field : fields) field = {scrubber.finish(field.name), scrubber.finish(field.value)};
}

}  // namespace agentbox::gate
