#include "nesting/protocol.hpp"

#include "core/wire.hpp"

namespace agentbox::nesting {
namespace {

bool is_sound(const Message& message) {
    if (const auto* starting = std::get_if<Starting>(&message)) {
        size_t bytes = 0;
        for (const std::string& word : starting->command) bytes += word.size();
        return starting->command.size() <= most_told_words && bytes <= most_told_bytes;
    }
    const auto* ended = std::get_if<Ended>(&message);
    return ended == nullptr || (ended->reason >= Reason::exited && ended->reason <= Reason::finding &&
                                (!ended->error || ended->error->size() <= most_told_bytes));
}

}  // namespace

std::string start_of(std::string_view text, size_t room) {
    if (text.size() <= room) return std::string(text);
    const size_t gap = text.find_last_of(" \t\n", room);
    return std::string(text.substr(0, gap == std::string_view::npos ? 0 : gap));
}

Starting Starting::of(const std::vector<std::string>& arguments) {
    Starting run{{"agentbox", "run"}, arguments.size()};
    size_t room = most_told_bytes - run.command[0].size() - run.command[1].size();
    for (const std::string& word : arguments) {
        if (room == 0 || run.command.size() == most_told_words) break;
        run.command.push_back(start_of(word, room));
        if (word.size() <= room) --run.omitted;
        room -= std::min(room, word.size());
    }
    return run;
}

std::string encode(const Message& message) {
    return wire::encode(message);
}

Message decode(std::string_view bytes) {
    auto message = wire::decode<Message>(bytes, "a nested sandbox");
    if (!is_sound(message)) fail("a nested sandbox sent a malformed message");
    return message;
}

}  // namespace agentbox::nesting
