// Secret replacement. The first line is the secret, and the rest is what a server sends.

#include "gate/confined/http/grpc.hpp"
#include "gate/confined/http/websocket_scrubber.hpp"
#include "sys/text.hpp"
#include "target.hpp"

namespace agentbox::gate {
namespace {

using namespace fuzz;

/// Empty for a secret that the gate would refuse.
Substitutions forms_to_hide(std::string_view secret) {
    if (secret.empty() || any_of(secret, [](char c) { return c < ' ' || c > '~'; })) return {};
    Substitutions forms = forms_of(std::string(secret), "agentbox_placeholder");
    // A stand-in that no secret can hold, so that none turns up by chance in or across a replacement.
    for (Substitution& form : forms) form.shown = "\xff";
    return forms;
}

void require_clean(std::string_view output, const Substitutions& forms) {
    for (const Substitution& form : forms)
        require(!holds(output, form.hidden), "no form of a secret survives");
}

/// Each byte from 0x80 on stands for a form of the secret, which random edits would seldom spell.
std::string with_forms(std::string_view sketch, const Substitutions& forms) {
    std::string stream;
    for (const unsigned char byte : sketch)
        stream +=
            byte < 0x80 ? std::string(1, static_cast<char>(byte)) : forms[byte % 0x80 % forms.size()].hidden;
    return stream;
}

void check_scrubber(std::string_view input) {
    constexpr size_t longest_secret = 64;
    constexpr size_t longest_sketch = 128;
    const Substitutions forms = forms_to_hide(take_line(input).substr(0, longest_secret));
    if (forms.empty()) return;
    const std::string stream = with_forms(input.substr(0, longest_sketch), forms);

    Scrubber scrubber(forms);
    std::string output;
    for (const std::string_view piece : cut_up(stream)) output += scrubber.feed(piece);
    output += scrubber.finish();
    require_clean(output, forms);
    require(output == scrubber.finish(stream), "the cuts change nothing");
    if (!any_of(forms, [&](const Substitution& form) { return holds(stream, form.hidden); }))
        require(output == stream, "a stream without a secret passes unchanged");
}

struct Messages {
    std::vector<std::string> data{""};  ///< the last one is unfinished
    std::vector<std::string> control;
    bool ends_between_frames = true;
};

/// A second reading of RFC 6455's unmasked frames, which shares no code with the gate's.
Messages read_frames(std::string_view bytes) {
    Messages messages;
    while (!bytes.empty()) {
        messages.ends_between_frames = false;
        if (bytes.size() < 2) break;
        const auto flags = static_cast<uint8_t>(bytes[0]);
        uint64_t length = static_cast<uint8_t>(bytes[1]);
        const size_t header = length == 126 ? 4 : length == 127 ? 10 : 2;
        if (bytes.size() < header) break;
        if (header > 2) length = 0;
        for (size_t i = 2; i < header; ++i) length = length << 8 | static_cast<uint8_t>(bytes[i]);
        if (bytes.size() - header < length) break;
        const std::string_view payload = bytes.substr(header, length);
        bytes.remove_prefix(header + length);
        messages.ends_between_frames = true;
        if ((flags & 0x08) != 0) {
            messages.control.emplace_back(payload);
        } else {
            messages.data.back() += payload;
            if ((flags & 0x80) != 0) messages.data.emplace_back();
        }
    }
    return messages;
}

void check_websocket(std::string_view input) {
    const Substitutions forms = forms_to_hide(take_line(input));
    if (forms.empty()) return;
    WebSocketScrubber scrubber(forms);
    std::string output;
    const auto is_whole = accepted([&] {
        for (const std::string_view piece : cut_up(input)) output += scrubber.feed(piece);
        return true;
    });

    const Messages passed = read_frames(output);
    require(passed.ends_between_frames, "only whole frames are passed on");
    for (const auto& kind : {passed.data, passed.control}) {
        for (const std::string& message : kind) require_clean(message, forms);
    }
    if (!is_whole) return;
    const Messages sent = read_frames(input);
    require(passed.data.size() == sent.data.size() && passed.control.size() == sent.control.size(),
            "no message is lost or made up");
    for (size_t i = 0; i + 1 < sent.data.size(); ++i)
        require(passed.data[i] == Scrubber(forms).finish(sent.data[i]), "the framing changes nothing");
}

void check_grpc(std::string_view input) {
    const Substitutions forms = forms_to_hide(take_line(input));
    if (forms.empty()) return;
    const auto scrubbed = [&](const Pieces& pieces) {
        GrpcScrubber scrubber(forms);
        std::string output;
        for (std::string_view piece : pieces) {
            while (!piece.empty()) output += scrubber.take(piece);
        }
        if (scrubber.is_mid_message()) throw Disconnected();
        return output;
    };
    const auto output = accepted([&] { return scrubbed(cut_up(input)); });
    require(output == accepted([&] { return scrubbed({input}); }), "the cuts change nothing");
    // The padding could spell a secret that holds its letter.
    if (output && !any_of(forms, [](const Substitution& form) { return holds(form.hidden, "x"); }))
        require_clean(*output, forms);
}

const Target grpc("grpc", check_grpc);
const Target scrubber("scrubber", check_scrubber);
const Target websocket("websocket", check_websocket);

}  // namespace
}  // namespace agentbox::gate
