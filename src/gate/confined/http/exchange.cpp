#include "gate/confined/http/exchange.hpp"

#include "gate/confined/http/inflater.hpp"
#include "gate/confined/http/websocket_scrubber.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

constexpr unsigned switching_protocols = 101;
constexpr unsigned no_content = 204;
constexpr unsigned not_modified = 304;
constexpr unsigned proxy_wants_login = 407;

/// The gate asks for no compression where it scrubs, but a server may compress all the same.
bool needs_inflating(const Head& response) {
    const std::string coding = lower_case(response.get("Content-Encoding"));
    if (coding.empty() || coding == "identity") return false;
    if (coding == "gzip" || coding == "x-gzip" || coding == "deflate") return true;
    throw Failure(Status::bad_gateway, "a response is withheld: its encoding cannot be searched for secrets");
}

}  // namespace

void strip_connection_fields(Head& head) {
    for (const std::string& name : head.items("Connection")) head.erase(name);
    for (const char* name :
         {"Connection", "Keep-Alive", "Upgrade", "TE", "Transfer-Encoding", "Content-Length",
          "Proxy-Connection", "Proxy-Authorization", "Proxy-Authenticate"}) {
        head.erase(name);
    }
}

Task<bool> Exchange::run() {
    if (request_.is_done()) {
        co_await send_request();
        co_await answer();
    } else {
        // At the same time, because a server may answer before the body ends, or before it begins.
        const std::function<void()> cut = [this] { session_.cut(); };
        co_await session_.loop.both(send_request(), answer(), cut);
    }
    if (!upstream_stays_) upstream_.stream.reset();
    co_return client_stays_;
}

Task<> Exchange::send_request() {
    Head& head = request_.head();
    if (request_.is_chunked()) head.set("Transfer-Encoding", "chunked");
    if (const auto length = request_.content_length()) head.set("Content-Length", std::to_string(*length));
    std::string bytes = serialize(head);
    bool server_listens = true;
    for (bool has_ended = false; !has_ended;) {
        if (bytes.empty() || request_.has_body_ready()) {
            const std::string piece = co_await request_.read_body();
            has_ended = request_.is_done();
            // Trailers are dropped: they would be fields that no rule has seen.
            bytes += request_.is_chunked() ? as_chunk(piece) + (has_ended ? last_chunk({}) : "") : piece;
        }
        try {
            if (server_listens) co_await upstream_.stream->write(bytes);
        } catch (const Disconnected&) {
            server_listens = false;  // its answer may still be there to read
        }
        bytes.clear();
    }
    request_is_sent_ = server_listens;
}

Task<> Exchange::answer() {
    std::string apology;
    try {
        co_await pass_response();
    } catch (const Failure& failure) {
        gate_.report(failure);
        if (has_answered_) throw;
        // A server may close a kept connection just as a request arrives. Clients know to try again.
        const bool was_stale = terms_.is_reused && dynamic_cast<const Disconnected*>(&failure) != nullptr;
        if (!was_stale) apology = failure_response(failure);
        client_stays_ = upstream_stays_ = false;
        upstream_.stream->socket().pollable().close();
    }
    co_await client_.write(apology);
    if (!client_stays_) co_await client_.close_write();
}

Task<> Exchange::pass_response() {
    const bool asks_for_head = request_.head().method == "HEAD";
    for (;;) {
        MessageReader response(*upstream_.stream, asks_for_head ? MessageReader::Kind::response_without_body
                                                                : MessageReader::Kind::response);
        const bool arrived = co_await response.read_head();
        if (!arrived) throw Disconnected();
        const unsigned status = response.head().status;
        if (status == proxy_wants_login && upstream_.forwarder != nullptr)
            throw Failure(Status::bad_gateway,
                          "the caller's proxy answered 407; check the login in http_proxy");
        if (status == switching_protocols) co_return co_await pass_upgraded(response.head());
        if (status / 100 != 1) {
            const bool has_body = !asks_for_head && status != no_content && status != not_modified;
            co_return co_await pass_final_response(response, has_body);
        }
        strip_connection_fields(response.head());
        const std::string interim = presentable(response.head());
        if (!request_.head().is_http10) co_await client_.write(interim);
    }
}

Task<> Exchange::pass_final_response(MessageReader& response, bool has_body) {
    Head& head = response.head();
    const bool scrubs_body = terms_.hides_secrets && !response.is_done();
    const bool is_compressed = scrubs_body && needs_inflating(head);
    const auto length = scrubs_body ? std::nullopt : response.content_length();
    const bool client_is_old = request_.head().is_http10;
    const bool as_chunks = has_body && !length && !client_is_old;
    client_stays_ = request_is_sent_ && request_.keeps_alive() && !client_is_old;
    upstream_stays_ = client_stays_ && response.keeps_alive();

    strip_connection_fields(head);
    if (is_compressed) head.erase("Content-Encoding");
    if (length) head.set("Content-Length", std::to_string(*length));
    if (as_chunks) head.set("Transfer-Encoding", "chunked");
    if (!client_stays_) head.set("Connection", "close");
    const bool is_refusal = head.status >= 300;
    output_ = presentable(head);
    has_answered_ = true;
    co_await pass_body(response, is_compressed, as_chunks);
    // A server that has refused may never read the rest of the request.
    if (is_refusal && !request_is_sent_) upstream_.stream->socket().pollable().close();
}

Task<> Exchange::pass_body(MessageReader& response, bool is_compressed, bool as_chunks) {
    constexpr size_t most_gathered = 16 * 1024;
    const auto gather = [&](const std::string& bytes) { output_ += as_chunks ? as_chunk(bytes) : bytes; };
    Scrubber scrubber(gate_.secrets.substitutions());
    const std::unique_ptr<Inflater> inflater(is_compressed ? new Inflater : nullptr);
    for (;;) {
        // What has arrived together leaves together, and nothing waits for what has not.
        if (!response.has_body_ready()) co_await flush();
        std::string plain = co_await response.read_body();
        if (plain.empty()) break;
        if (inflater) {
            inflater->feed(std::move(plain));
            plain = inflater->next();
        }
        while (!plain.empty()) {
            gather(terms_.hides_secrets ? scrubber.feed(plain) : std::move(plain));
            if (output_.size() >= most_gathered) co_await flush();
            plain = inflater ? inflater->next() : std::string();
        }
    }
    if (inflater && inflater->is_mid_stream()) throw Disconnected();
    if (terms_.hides_secrets) gather(scrubber.finish());
    scrub(response.trailers());
    if (as_chunks) output_ += last_chunk(response.trailers());
    co_await flush();
}

Task<> Exchange::flush() {
    const std::string bytes = std::exchange(output_, {});
    co_await client_.write(bytes);
}

Task<> Exchange::pass_upgraded(Head& head) {
    if (terms_.upgrade.empty() || lower_case(head.get("Upgrade")) != terms_.upgrade || !request_is_sent_)
        throw Failure(Status::bad_gateway, "a server switched to a protocol that was not asked for");
    const std::string text = presentable(head);
    has_answered_ = true;
    co_await client_.write(text);
    if (!terms_.hides_secrets) co_return co_await relay(session_, gate_.pipes, client_, *upstream_.stream);
    const std::function<void()> cut = [this] { session_.cut(); };
    co_await session_.loop.both(pump(gate_.pipes, client_, *upstream_.stream), pass_scrubbed_websocket(),
                                cut);
}

Task<> Exchange::pass_scrubbed_websocket() {
    WebSocketScrubber scrubber(gate_.secrets.substitutions());
    for (;;) {
        const std::string bytes = co_await upstream_.stream->read();
        if (bytes.empty()) break;
        const std::string clean = scrubber.feed(bytes);
        co_await client_.write(clean);
    }
    co_await client_.close_write();
}

std::string Exchange::presentable(Head& head) const {
    head.is_http10 = false;
    if (terms_.hides_secrets) head.reason = Scrubber(gate_.secrets.substitutions()).finish(head.reason);
    scrub(head.fields);
    return serialize(head);
}

void Exchange::scrub(std::vector<Field>& fields) const {
    if (!terms_.hides_secrets) return;
    Scrubber scrubber(gate_.secrets.substitutions());
    for (Field& field : fields) field = {scrubber.finish(field.name), scrubber.finish(field.value)};
}

}  // namespace agentbox::gate
