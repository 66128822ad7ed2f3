#include "gate/confined/io/tls.hpp"

#include <openssl/err.h>

namespace agentbox::gate {
namespace {

constexpr std::string_view step = "set up TLS";
// Lists of protocols, as ALPN writes them.
constexpr std::string_view only_http1 = "\x08http/1.1";
constexpr std::string_view only_http2 = "\x02h2";
constexpr std::string_view both_versions = "\x02h2\x08http/1.1";

/// OpenSSL's view of a Stream. Asio's own TLS stream holds some 70 KB for each side of a connection,
/// and this holds none.
const BIO_METHOD* stream_method() {
    static constexpr auto report = [](BIO* bio, Attempt attempt) {
        BIO_clear_retry_flags(bio);
        if (attempt.outcome == Attempt::needs_read) BIO_set_retry_read(bio);
        if (attempt.outcome == Attempt::needs_write) BIO_set_retry_write(bio);
        if (attempt.outcome == Attempt::ended) BIO_set_flags(bio, BIO_FLAGS_IN_EOF);
        return attempt.outcome == Attempt::moved ? static_cast<int>(attempt.count) : -1;
    };
    static const BIO_METHOD* const method = [] {
        BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream");
        require_openssl(made != nullptr, step);
        BIO_meth_set_read(made, [](BIO* bio, char* space, int size) {
            return report(
                bio, static_cast<Stream*>(BIO_get_data(bio))->try_read({space, static_cast<size_t>(size)}));
        });
        BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
            return report(
                bio, static_cast<Stream*>(BIO_get_data(bio))->try_write({bytes, static_cast<size_t>(size)}));
        });
        BIO_meth_set_ctrl(made, [](BIO* bio, int command, long, void*) -> long {
            return command == BIO_CTRL_FLUSH ||
                   (command == BIO_CTRL_EOF && BIO_test_flags(bio, BIO_FLAGS_IN_EOF) != 0);
        });
        return made;
    }();
    return method;
}

class TlsStream final : public Stream {
public:
    TlsStream(StreamPtr inner, SSL_CTX* context)
        : inner_(std::move(inner)), ssl_(own(SSL_new(context), step)) {
        BIO* bio = own(BIO_new(stream_method()), step).release();
        BIO_set_data(bio, inner_.get());
        BIO_set_init(bio, 1);
        SSL_set_bio(ssl_.get(), bio, bio);
    }

    SSL* get() { return ssl_.get(); }

    Task<bool> shake_hands() {
        for (;;) {
            const Attempt attempt = attempt_with([&] { return SSL_do_handshake(get()); });
            if (attempt.outcome == Attempt::moved) co_return true;
            if (attempt.outcome == Attempt::failed || attempt.outcome == Attempt::ended) co_return false;
            co_await wait_after(attempt);
        }
    }

    Attempt try_write(std::string_view bytes) override {
        return attempt_with([&] { return SSL_write(get(), bytes.data(), static_cast<int>(bytes.size())); });
    }

    Task<> close_write() override {
        for (;;) {
            const Attempt attempt = attempt_with([&] { return SSL_shutdown(get()) < 0 ? -1 : 1; });
            if (attempt.outcome != Attempt::needs_write) break;
            co_await wait_after(attempt);
        }
        co_await inner_->close_write();
    }

    Socket& socket() override { return inner_->socket(); }

private:
    Attempt receive(std::span<char> space) override {
        return attempt_with([&] { return SSL_read(get(), space.data(), static_cast<int>(space.size())); });
    }

    template <typename Call>
    Attempt attempt_with(Call call) {
        ERR_clear_error();  // the queue belongs to the thread, which all connections share
        const int result = call();
        switch (SSL_get_error(get(), result)) {
            case SSL_ERROR_NONE: return {Attempt::moved, static_cast<size_t>(result)};
            case SSL_ERROR_WANT_READ: return {Attempt::needs_read};
            case SSL_ERROR_WANT_WRITE: return {Attempt::needs_write};
            case SSL_ERROR_ZERO_RETURN: return {Attempt::ended};
            default: return {Attempt::failed};
        }
    }

    StreamPtr inner_;
    Owned<SSL> ssl_;
};

Owned<SSL_CTX> make_context(const SSL_METHOD* method) {
    start_openssl();
    auto context = own(SSL_CTX_new(method), step);
    require_openssl(SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) == 1, step);
    // Many peers close without notice. HTTP's own framing shows a message that was cut short.
    SSL_CTX_set_options(context.get(),
                        SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context.get(), 0);
    return context;
}

/// `entry` is a list of one.
bool lists(std::string_view protocols, std::string_view entry) {
    while (!protocols.empty() && !protocols.starts_with(entry))
        protocols.remove_prefix(std::min(protocols.size(), size_t{1} + static_cast<uint8_t>(protocols[0])));
    return !protocols.empty();
}

/// Fills in the ClientHello, and stops the handshake before anything is answered.
int take_hello(SSL* ssl, int* /*alert*/, void* /*argument*/) {
    auto& hello = *static_cast<ClientHello*>(SSL_get_app_data(ssl));
    const unsigned char* extension = nullptr;
    size_t size = 0;
    if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation, &extension,
                                  &size) == 1 &&
        size > sizeof(uint16_t)) {
        const std::string protocols(extension + sizeof(uint16_t), extension + size);
        hello.offers_http1 = lists(protocols, only_http1);
        hello.offers_http2 = lists(protocols, only_http2);
    }
    if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension, &size) == 1) {
        // The list's length, the name's type and the name's length come first. Anything but a single
        // name leaves bytes in the result that no host name has.
        constexpr size_t prefix = 5;
        if (size <= prefix || size_t{extension[3]} * 256 + extension[4] != size - prefix)
            return SSL_CLIENT_HELLO_ERROR;
        hello.server_name.assign(extension + prefix, extension + size);
    }
    return SSL_CLIENT_HELLO_RETRY;
}

int choose_version(SSL* ssl, const unsigned char** chosen, unsigned char* size, const unsigned char* offered,
                   unsigned offered_size, void* /*argument*/) {
    const auto version = *static_cast<HttpVersion*>(SSL_get_app_data(ssl));
    const std::string_view entry = version == HttpVersion::http2 ? only_http2 : only_http1;
    if (!lists(std::string(offered, offered + offered_size), entry)) return SSL_TLSEXT_ERR_NOACK;
    *chosen = as_bytes(entry.substr(1));
    *size = static_cast<unsigned char>(entry[0]);
    return SSL_TLSEXT_ERR_OK;
}

std::optional<HttpVersion> chosen_version(const SSL* ssl) {
    const unsigned char* name = nullptr;
    unsigned size = 0;
    SSL_get0_alpn_selected(ssl, &name, &size);
    if (size == 0) return std::nullopt;
    return std::string(name, name + size) == only_http2.substr(1) ? HttpVersion::http2 : HttpVersion::http1;
}

Owned<SSL_CTX> make_verifying_context(const Roots& roots) {
    auto context = make_context(TLS_client_method());
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
    // As in curl, Go and Java, a certificate that is trusted need not be a root.
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context.get()), X509_V_FLAG_PARTIAL_CHAIN);
    for (const std::string& root : roots) {
        const unsigned char* der = as_bytes(root);
        const Owned<X509> certificate(d2i_X509(nullptr, &der, static_cast<long>(root.size())));
        if (certificate) X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), certificate.get());
    }
    return context;
}

void expect_identity(SSL* ssl, const HostName& host) {
    const char* name = host.str().c_str();
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    require_openssl(host.address()
                        ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) == 1
                        : SSL_set1_host(ssl, name) == 1 && SSL_set_tlsext_host_name(ssl, name) == 1,
                    step);
}

}  // namespace

Task<ClientHello> Tls::peek_hello(Stream& client) {
    constexpr size_t largest_hello = 32 * 1024;
    if (!peeking_) {
        peeking_ = make_context(TLS_server_method());
        SSL_CTX_set_client_hello_cb(peeking_.get(), take_hello, nullptr);
    }
    const auto ssl = own(SSL_new(peeking_.get()), step);
    BIO* input = own(BIO_new(BIO_s_mem()), step).release();
    SSL_set0_rbio(ssl.get(), input);
    SSL_set0_wbio(ssl.get(), own(BIO_new(BIO_s_null()), step).release());
    ClientHello hello;
    SSL_set_app_data(ssl.get(), &hello);

    std::string seen;
    int state = SSL_ERROR_WANT_READ;
    while (state == SSL_ERROR_WANT_READ && seen.size() < largest_hello) {
        const std::string more = co_await client.read();
        if (more.empty()) throw Disconnected();
        seen += more;
        BIO_write(input, more.data(), static_cast<int>(more.size()));
        ERR_clear_error();
        state = SSL_get_error(ssl.get(), SSL_accept(ssl.get()));
    }
    if (state != SSL_ERROR_WANT_CLIENT_HELLO_CB)
        throw Failure(Status::bad_request, "the TLS hello is malformed");
    client.unread(seen);
    co_return hello;
}

Task<StreamPtr> Tls::accept(StreamPtr client, CertificateAuthority& authority, const HostName& host,
                            HttpVersion version) {
    if (!accepting_) {
        accepting_ = make_context(TLS_server_method());
        SSL_CTX_set_alpn_select_cb(accepting_.get(), choose_version, nullptr);
    }
    auto stream = std::make_unique<TlsStream>(std::move(client), accepting_.get());
    authority.certify(stream->get(), host);
    SSL_set_app_data(stream->get(), &version);  // for the handshake, of which there is only one
    SSL_set_accept_state(stream->get());
    const bool agreed = co_await stream->shake_hands();
    if (!agreed) throw Disconnected();
    co_return stream;
}

Task<Secured> Tls::connect(StreamPtr server, const HostName& host, Offer offer) {
    if (!connecting_) connecting_ = make_verifying_context(roots_);
    auto stream = std::make_unique<TlsStream>(std::move(server), connecting_.get());
    expect_identity(stream->get(), host);
    if (offer != Offer::nothing) {
        const std::string_view protocols = offer == Offer::both ? both_versions : only_http1;
        require_openssl(SSL_set_alpn_protos(stream->get(), as_bytes(protocols),
                                            static_cast<unsigned>(protocols.size())) == 0,
                        step);
    }
    SSL_set_connect_state(stream->get());
    const bool agreed = co_await stream->shake_hands();
    Secured secured;
    if (agreed) {
        secured.version = chosen_version(stream->get());
        secured.stream = std::move(stream);
        co_return secured;
    }
    if (offer == Offer::http1 &&
        ERR_GET_REASON(ERR_peek_error()) == SSL_R_TLSV1_ALERT_NO_APPLICATION_PROTOCOL)
        co_return secured;
    const long verdict = SSL_get_verify_result(stream->get());
    if (verdict == X509_V_OK)
        throw Failure(Status::bad_gateway, "no TLS 1.2 or 1.3 handshake with " + host.str());
    throw Failure(
        Status::bad_gateway,
        fmt::format("cannot verify the certificate of {}: {}; for a private authority, add --ca-file FILE",
                    host.str(), X509_verify_cert_error_string(verdict)));
}

}  // namespace agentbox::gate
