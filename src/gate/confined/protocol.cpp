#include "gate/confined/protocol.hpp"

#include "gate/confined/http/head.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {

std::optional<Protocol> recognise(std::string_view first_bytes) {
    constexpr std::string_view tls_handshake = "\x16\x03";
    if (first_bytes.starts_with(tls_handshake)) return Protocol::tls;
    if (tls_handshake.starts_with(first_bytes)) return std::nullopt;
    constexpr std::string_view http2_preface = "PRI * HTTP/2.0\r\n";
    if (first_bytes.starts_with(http2_preface)) return Protocol::http2;
    if (first_bytes.size() > 3 && http2_preface.starts_with(first_bytes)) return std::nullopt;
    if (first_bytes.size() > largest_head) return Protocol::http;  // which refuses it

    // Whatever a lenient server might take for HTTP counts as HTTP, and then faces the strict parser.
    const size_t start = first_bytes.find_first_not_of("\r\n \t");
    if (start == std::string_view::npos) return std::nullopt;
    const size_t end = first_bytes.find('\n', start);
    const std::string line = lower_case(first_bytes.substr(start, end - start));
    if (line.find("http/1.") != std::string::npos) return Protocol::http;
    if (end != std::string_view::npos) return Protocol::other;

    // Another protocol may be waiting for an answer by now, so only a known method is waited for.
    constexpr std::array<std::string_view, 9> methods{"get ",   "head ",    "post ",  "put ",    "delete ",
                                                      "patch ", "options ", "trace ", "connect "};
    if (any_of(methods,
               [&](std::string_view method) { return line.starts_with(method) || method.starts_with(line); }))
        return std::nullopt;
    return Protocol::other;
}

}  // namespace agentbox::gate
