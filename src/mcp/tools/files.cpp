// The tools that read and write files, through agentbox's copy inside.

#include <climits>

#include "mcp/tools/tools.hpp"
#include "service/named/inside_files.hpp"
#include "sys/base64.hpp"
#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

constexpr size_t largest_edited = size_t{8} << 20;
constexpr size_t largest_image = size_t{5} << 20;
constexpr auto npos = std::string::npos;

/// Gives its output. `flag` is what would allow the path, if the sandbox's rules refuse it.
std::string run_inside(ToolCall& call, const Errand& errand, std::string_view flag) {
    const auto on_notice = [&](std::string_view line) { call.news.note(line); };
    Result done = run_errand(call.sandbox().name(), errand, {call.cancelled(), on_notice});
    const bool is_reported =
        any_of(done.denials.entries, [](const Denial& denial) { return denial.kind == "file"; });
    if (done.exit_code == exit_file_denied && !is_reported) {
        constexpr std::string_view alias = "/workspace/";
        const std::string path = call.text("path");
        done.denials.add(
            {"file", path, 1,
             fmt::format("{} {}", flag, path.substr(path.starts_with(alias) ? alias.size() : 0))});
    }
    call.news.add(done);
    if (done.exit_code != 0) throw Error(failure_of_inside_command(done));
    return std::move(done.captured_stdout);
}

struct Piece {
    std::string bytes;
    uint64_t file_size = 0;
    bool has_more = false;
};

Piece read_piece(ToolCall& call, uint64_t offset, uint64_t length) {
    // One byte more tells whether there is more, also of a file whose size says nothing.
    const std::string output = run_inside(
        call,
        {reading_command(call.sandboxes().own_program(), call.word("path", PATH_MAX), offset, length + 1)},
        "--ro");
    const size_t line_end = output.find('\n');
    const std::optional<uint64_t> size = parse_unsigned(std::string_view(output).substr(0, line_end));
    if (!size || line_end == npos) fail("the sandbox's answer makes no sense");
    return {output.substr(line_end + 1, length), *size, output.size() - line_end - 1 > length};
}

void write_whole(ToolCall& call, std::string bytes) {
    const uint64_t size = bytes.size();
    run_inside(call,
               {writing_command(call.sandboxes().own_program(), call.word("path", PATH_MAX), size),
                std::move(bytes)},
               "--rw");
}

/// Where each starts, none within another.
std::vector<size_t> places_of(std::string_view piece, std::string_view text) {
    std::vector<size_t> places;
    for (size_t from = 0;;) {
        // std::string::find would take hours over some pairs of long texts.
        const void* found = memmem(text.data() + from, text.size() - from, piece.data(), piece.size());
        if (found == nullptr) return places;
        from = places.emplace_back(static_cast<const char*>(found) - text.data()) + piece.size();
    }
}

size_t line_at(std::string_view text, size_t place) {
    return 1 + std::count(text.begin(), text.begin() + place, '\n');
}

std::string with_crlf(std::string_view text) {
    return replaced(replaced(text, "\r\n", "\n"), "\n", "\r\n");
}

std::optional<std::string_view> image_type_of(std::string_view bytes) {
    if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return "image/png";
    if (bytes.starts_with("\xff\xd8\xff")) return "image/jpeg";
    if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
    if (bytes.starts_with("RIFF") && bytes.substr(0, 12).ends_with("WEBP")) return "image/webp";
    return std::nullopt;
}

}  // namespace

ToolResult read_sandbox_file(ToolCall& call) {
    const uint64_t offset = call.count("offset");
    const Piece piece =
        read_piece(call, offset, std::min<uint64_t>(call.count("length", most_of_a_file), most_of_a_file));
    const std::string_view whole = to_whole_characters(piece.bytes);
    const bool is_cut_text = piece.has_more && !whole.empty() && valid_utf8(whole) == whole;
    const std::string_view bytes = is_cut_text ? whole : piece.bytes;
    const bool is_text = valid_utf8(bytes) == bytes;
    json::object fields{{"content", is_text ? std::string(bytes) : to_base64(bytes)},
                        {"encoding", is_text ? "utf-8" : "base64"},
                        {"size_bytes", piece.file_size},
                        {"truncated", piece.has_more}};
    if (piece.has_more) fields["next_offset"] = offset + bytes.size();
    return {std::move(fields)};
}

ToolResult write_sandbox_file(ToolCall& call) {
    std::optional<std::string> bytes = call.text("content");
    if (call.text("encoding") == "base64") {
        std::erase_if(*bytes, [](char letter) { return letter == '\n' || letter == '\r'; });
        bytes = from_base64(*bytes);
    }
    if (!bytes) fail("content is not base64");
    ToolResult result;
    result.fields["size_bytes"] = bytes->size();
    const auto turn = call.wait_for_turn(call.sandbox().write_turn);
    write_whole(call, std::move(*bytes));
    return result;
}

ToolResult edit_sandbox_file(ToolCall& call) {
    std::string before = call.text("old_text");
    std::string after = call.text("new_text");
    if (before.empty()) fail("old_text is empty; to make a file, use write_file");
    const auto turn = call.wait_for_turn(call.sandbox().write_turn);
    const Piece file = read_piece(call, 0, largest_edited);
    if (file.has_more) fail("the file is larger than {} MiB; edit it with a command", largest_edited >> 20);
    const std::string_view text = file.bytes;

    // Models write LF, whatever they have read.
    const bool is_all_crlf = contains(text, '\n') && with_crlf(text) == text;
    if (is_all_crlf || places_of(before, text).empty()) {
        before = with_crlf(before);
        after = with_crlf(after);
    }
    const std::vector<size_t> places = places_of(before, text);
    if (places.empty()) fail("old_text is not in the file; read the file again, and copy its blanks exactly");
    if (places.size() > 1 && !call.flag("replace_all")) {
        fail(
            "old_text is in the file {} times, first at lines {} and {}; add the lines around it, or set "
            "replace_all",
            places.size(), line_at(text, places[0]), line_at(text, places[1]));
    }
    if (text.size() + places.size() * after.size() > 2 * largest_edited + places.size() * before.size())
        fail("the file would grow past {} MiB; edit it with a command", 2 * largest_edited >> 20);

    std::string edited;
    size_t from = 0;
    for (const size_t place : places) {
        edited.append(text.substr(from, place - from)).append(after);
        from = place + before.size();
    }
    edited.append(text.substr(from));
    write_whole(call, std::move(edited));
    return {{{"replacements", places.size()}, {"line", line_at(text, places.front())}}};
}

ToolResult read_image(ToolCall& call) {
    const Piece file = read_piece(call, 0, largest_image);
    const std::optional<std::string_view> type = image_type_of(file.bytes);
    if (!type) fail("the file is no PNG, JPEG, GIF or WebP image; convert it, or use read_file");
    if (file.has_more) fail("the image is larger than {} MiB; make a smaller one", largest_image >> 20);
    return {{{"mime_type", *type}, {"size_bytes", file.bytes.size()}},
            false,
            {{"type", "image"}, {"data", to_base64(file.bytes)}, {"mimeType", *type}}};
}

}  // namespace agentbox::mcp
