// The only file that includes nghttp2.

#include "gate/confined/http2/connection.hpp"

#include <nghttp2/nghttp2.h>

#include <array>

namespace agentbox::gate {
namespace {

/// What a peer may send on a stream before the gate has passed it on.
constexpr int32_t usual_window = 128 * 1024;
/// A distant server needs more to keep a download going. Only a few streams of the whole gate get it.
constexpr int32_t large_window = 4 * 1024 * 1024;
constexpr size_t most_large_windows = 16;
size_t large_windows = 0;

/// Frames that wait for a peer that does not read.
constexpr size_t most_queued_frames = 4 * Http2Connection::most_streams;
constexpr size_t most_written_at_once = 64 * 1024;
constexpr uint64_t most_resets_at_once = 1000;
constexpr uint64_t most_resets_a_second = 33;

void require_memory(int outcome) {
    if (outcome != 0) throw std::bad_alloc();
}

std::string_view as_text(const uint8_t* bytes, size_t size) {
    return {reinterpret_cast<const char*>(bytes), size};
}

/// nghttp2 copies them, and puts the names in lower case. None is indexed, so that the size of one request
/// tells nothing of a secret in another.
std::vector<nghttp2_nv> as_pairs(const std::vector<Field>& fields) {
    const auto bytes = [](const std::string& text) {
        return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
    };
    std::vector<nghttp2_nv> pairs;
    pairs.reserve(fields.size());
    for (const Field& field : fields) {
        pairs.push_back({bytes(field.name), bytes(field.value), field.name.size(), field.value.size(),
                         NGHTTP2_NV_FLAG_NO_INDEX});
    }
    return pairs;
}

bool ends_stream(const nghttp2_frame& frame) {
    return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
           (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

/// A stream may be gone from here while nghttp2 still knows it. What arrives for it is dropped.
struct Http2Connection::Callbacks {
    static Http2Connection& of(void* self) { return *static_cast<Http2Connection*>(self); }

    static int on_begin_headers(nghttp2_session*, const nghttp2_frame* frame, void* self) noexcept {
        Http2Connection& connection = of(self);
        if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
        const int32_t id = frame->hd.stream_id;
        // nghttp2 forgets a stream that is reset, but its handler may still be dialling.
        if (connection.streams_.size() >= 2 * most_streams) {
            connection.submit_reset(id, NGHTTP2_REFUSED_STREAM);
            return 0;
        }
        connection.unhandled_[id] = std::make_unique<Http2Stream>(connection, id);
        connection.by_id_[id] = connection.unhandled_[id].get();
        return 0;
    }

    static int on_header(nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name, size_t name_size,
                         const uint8_t* value, size_t value_size, uint8_t, void* self) noexcept {
        if (Http2Stream* stream = of(self).find(frame->hd.stream_id))
            stream->take_field(as_text(name, name_size), as_text(value, value_size));
        return 0;
    }

    static int on_frame(nghttp2_session*, const nghttp2_frame* frame, void* self) noexcept {
        of(self).has_peer_settings_ |= frame->hd.type == NGHTTP2_SETTINGS;
        Http2Stream* stream = of(self).find(frame->hd.stream_id);
        if (stream == nullptr) return 0;
        if (frame->hd.type == NGHTTP2_HEADERS) {
            stream->take_end_of_fields();
            if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) of(self).arrived_.push_back(frame->hd.stream_id);
        }
        if (ends_stream(*frame)) stream->take_end();
        return 0;
    }

    static int on_data(nghttp2_session* session, uint8_t, int32_t id, const uint8_t* bytes, size_t size,
                       void* self) noexcept {
        // Only each stream's own window holds the peer back, so that a stalled stream stalls no other.
        nghttp2_session_consume_connection(session, size);
        if (Http2Stream* stream = of(self).find(id)) {
            stream->take_data(as_text(bytes, size));
        } else {
            of(self).consume(id, size);
        }
        return 0;
    }

    static int on_close(nghttp2_session*, int32_t id, uint32_t code, void* self) noexcept {
        if (Http2Stream* stream = of(self).find(id)) stream->take_close(code);
        of(self).unhandled_.erase(id);
        return 0;
    }

    static int on_sent(nghttp2_session*, const nghttp2_frame* frame, void* self) noexcept {
        if (Http2Stream* stream = of(self).find(frame->hd.stream_id))
            stream->note_sent(frame->hd.type == NGHTTP2_HEADERS, ends_stream(*frame));
        if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
            widen(of(self), frame->hd.stream_id);
        return 0;
    }

    static int on_not_sent(nghttp2_session*, const nghttp2_frame* frame, int, void* self) noexcept {
        // For a request, nghttp2 closes the stream itself.
        const bool is_response =
            frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST;
        if (Http2Stream* stream = of(self).find(frame->hd.stream_id); stream != nullptr && is_response)
            stream->cut(std::nullopt);
        return 0;
    }

    static ssize_t give_data(nghttp2_session* session, int32_t id, uint8_t* space, size_t size,
                             uint32_t* flags, nghttp2_data_source*, void* self) noexcept {
        Http2Stream* stream = of(self).find(id);
        if (stream == nullptr || stream->is_closed()) return NGHTTP2_ERR_DEFERRED;  // a reset is on its way
        const auto count = static_cast<ssize_t>(stream->give_data({space, size}));
        if (!stream->has_given_all()) return count > 0 ? count : ssize_t{NGHTTP2_ERR_DEFERRED};
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        const std::vector<nghttp2_nv> trailers = as_pairs(stream->trailers_to_send());
        if (trailers.empty()) return count;
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        const int outcome = nghttp2_submit_trailer(session, id, trailers.data(), trailers.size());
        return outcome == 0 ? count : ssize_t{NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE};
    }

    static void widen(Http2Connection& connection, int32_t id) {
        if (large_windows == most_large_windows || connection.find(id) == nullptr) return;
        ++large_windows;
        connection.widened_.insert(id);
        nghttp2_session_set_local_window_size(connection.session_.get(), NGHTTP2_FLAG_NONE, id, large_window);
    }

    static constexpr nghttp2_data_provider body{{}, give_data};
};

void Http2Connection::SessionFree::operator()(nghttp2_session* session) const {
    nghttp2_session_del(session);
}

Http2Connection::Http2Connection(Loop& loop, Stream& stream, Handler handler)
    : loop_(loop), stream_(stream), handler_(std::move(handler)), has_output_(loop), has_no_stream_(loop) {
    start_session();
}

Http2Connection::Http2Connection(Loop& loop, Stream& stream, Scheme scheme)
    : loop_(loop), stream_(stream), scheme_(scheme), has_output_(loop), has_no_stream_(loop) {
    start_session();
}

void Http2Connection::start_session() {
    nghttp2_session_callbacks* callbacks = nullptr;
    require_memory(nghttp2_session_callbacks_new(&callbacks));
    const std::unique_ptr<nghttp2_session_callbacks, void (*)(nghttp2_session_callbacks*)> own_callbacks(
        callbacks, nghttp2_session_callbacks_del);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::on_close);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, Callbacks::on_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, Callbacks::on_not_sent);

    nghttp2_option* options = nullptr;
    require_memory(nghttp2_option_new(&options));
    const std::unique_ptr<nghttp2_option, void (*)(nghttp2_option*)> own_options(options, nghttp2_option_del);
    nghttp2_option_set_no_auto_window_update(options, 1);
    // Until the server has named its own limit. It would refuse streams that the client was told it may open.
    nghttp2_option_set_peer_max_concurrent_streams(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);  // as curl does
    nghttp2_option_set_max_send_header_block_length(options, 4 * largest_head);    // secrets make a head grow
    nghttp2_option_set_stream_reset_rate_limit(options, most_resets_at_once, most_resets_a_second);

    nghttp2_session* session = nullptr;
    const auto make = is_to_client() ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
    require_memory(make(&session, callbacks, this, options));
    session_.reset(session);
    const std::array<nghttp2_settings_entry, 3> settings{
        {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, usual_window},
         {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, largest_head},
         is_to_client() ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, most_streams}
                        : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0}}};
    require_memory(nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings.data(), settings.size()));
    require_memory(nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, 4 * large_window));
}

Task<> Http2Connection::run() {
    const std::function<void()> on_failure = [this] { close(); };
    try {
        co_await loop_.both(receive(), send(), on_failure);
    } catch (const std::exception&) {
        // Its streams have heard of it.
    }
    unhandled_.clear();
    while (!streams_.empty()) co_await has_no_stream_.wait_until();
}

Task<> Http2Connection::receive() {
    for (;;) {
        const std::string bytes = co_await stream_.read();
        if (bytes.empty()) break;
        // To close with input unread would reset the connection, and the peer could lose the last frames.
        if (is_over_) continue;
        const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
        if (nghttp2_session_mem_recv(session_.get(), start, bytes.size()) < 0 ||
            nghttp2_session_get_outbound_queue_size(session_.get()) > most_queued_frames)
            break;
        // Only now, so that a request that was reset in the same breath costs nothing.
        for (const int32_t id : std::exchange(arrived_, {})) {
            if (auto request = unhandled_.extract(id)) loop_.spawn(handle(std::move(request.mapped())));
        }
        has_output_.wake_all();
    }
    close();
}

Task<> Http2Connection::handle(std::unique_ptr<Http2Stream> client) {
    co_await handler_(*client);
}

Task<> Http2Connection::send() {
    while (!is_over_) {
        std::string output;
        while (output.size() < most_written_at_once) {
            const uint8_t* bytes = nullptr;
            const ssize_t size = nghttp2_session_mem_send(session_.get(), &bytes);
            if (size < 0) throw Disconnected();
            if (size == 0) break;
            output += as_text(bytes, size);
        }
        if (!output.empty()) {
            co_await stream_.write(output);
        } else if (nghttp2_session_want_read(session_.get()) != 0) {
            if (!is_over_) co_await has_output_.wait_until();
        } else {
            end_streams();
            co_await stream_.close_write();
        }
    }
}

void Http2Connection::end_streams() {
    if (std::exchange(is_over_, true)) return;
    for (Http2Stream* stream : streams_) stream->take_close(std::nullopt);
    has_output_.wake_all();
}

void Http2Connection::close() {
    end_streams();
    stream_.socket().pollable().close();
}

void Http2Connection::retire() {
    is_retired_ = true;
    if (streams_.empty()) close();
}

bool Http2Connection::has_room() const {
    const uint32_t most = has_peer_settings_ ? nghttp2_session_get_remote_settings(
                                                   session_.get(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS)
                                             : most_streams;
    // Frames that wait would pile up behind a server that has stopped reading.
    return !is_over_ && streams_.size() < most &&
           nghttp2_session_check_request_allowed(session_.get()) != 0 &&
           nghttp2_session_get_outbound_queue_size(session_.get()) <= most_streams;
}

Http2Stream* Http2Connection::find(int32_t id) const {
    const auto found = by_id_.find(id);
    return found == by_id_.end() ? nullptr : found->second;
}

void Http2Connection::add(Http2Stream& stream) {
    streams_.insert(&stream);
}

void Http2Connection::remove(Http2Stream& stream, int32_t id) {
    streams_.erase(&stream);
    by_id_.erase(id);
    large_windows -= widened_.erase(id);
    if (streams_.empty()) has_no_stream_.wake_all();
    if (is_retired_) retire();
}

int32_t Http2Connection::submit_request(Http2Stream& stream, Head head, bool has_body) {
    std::vector<Field> fields{{":method", head.method},
                              {":scheme", std::string(name_of(scheme_))},
                              {":authority", head.get("Host")},
                              {":path", head.target}};
    head.erase("Host");
    fields.insert(fields.end(), head.fields.begin(), head.fields.end());
    const std::vector<nghttp2_nv> pairs = as_pairs(fields);
    const int32_t id = nghttp2_submit_request(session_.get(), nullptr, pairs.data(), pairs.size(),
                                              has_body ? &Callbacks::body : nullptr, nullptr);
    if (id < 0) {
        stream.take_close(NGHTTP2_REFUSED_STREAM);
        return 0;
    }
    by_id_[id] = &stream;
    return id;
}

void Http2Connection::submit_response(int32_t id, const Head& head, bool has_body) {
    std::vector<Field> fields{{":status", std::to_string(head.status)}};
    fields.insert(fields.end(), head.fields.begin(), head.fields.end());
    const std::vector<nghttp2_nv> pairs = as_pairs(fields);
    const int outcome = head.is_interim()
                            ? nghttp2_submit_headers(session_.get(), NGHTTP2_FLAG_NONE, id, nullptr,
                                                     pairs.data(), pairs.size(), nullptr)
                            : nghttp2_submit_response(session_.get(), id, pairs.data(), pairs.size(),
                                                      has_body ? &Callbacks::body : nullptr);
    if (outcome < 0) close();
}

void Http2Connection::submit_reset(int32_t id, std::optional<uint32_t> code) {
    const uint32_t usual = is_to_client() ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL;
    nghttp2_submit_rst_stream(session_.get(), NGHTTP2_FLAG_NONE, id, code.value_or(usual));
    has_output_.wake_all();
}

void Http2Connection::resume(int32_t id) {
    nghttp2_session_resume_data(session_.get(), id);  // fails harmlessly where nothing was deferred
    has_output_.wake_all();
}

void Http2Connection::consume(int32_t id, size_t count) {
    if (count == 0) return;
    nghttp2_session_consume_stream(session_.get(), id, count);
    has_output_.wake_all();
}

}  // namespace agentbox::gate
