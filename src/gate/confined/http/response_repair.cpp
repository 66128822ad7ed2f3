#include "gate/confined/http/response_repair.hpp"

#include <fmt/format.h>

#include <charconv>
#include <utility>

#include "gate/confined/failure.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

constexpr std::string_view version_start = "HTTP/1.";
constexpr std::string_view line_end = "\r\n";

bool is_token(std::string_view text) {
    constexpr std::string_view marks = "!#$%&'*+-.^_`|~";
    return !text.empty() && !any_of(text, [&](char c) {
        return std::isalnum(static_cast<unsigned char>(c)) == 0 && !contains(marks, c);
    });
}

std::string without_controls(std::string_view text) {
    std::string clean(text);
    std::replace_if(
        clean.begin(), clean.end(), [](unsigned char c) { return std::iscntrl(c) != 0 && c != '\t'; }, ' ');
    return std::string(trim(clean));
}

}  // namespace

std::string ResponseRepair::feed(std::string_view bytes) {
    std::string output;
    while (!bytes.empty() && part_ != Part::rest) {
        if (part_ == Part::chunk) {
            const std::string_view data = bytes.substr(0, chunk_left_);
            output += data;
            bytes.remove_prefix(data.size());
            chunk_left_ -= data.size();
            if (chunk_left_ == 0) part_ = Part::chunk_end;
            continue;
        }
        const std::string_view piece = bytes.substr(0, std::min(bytes.find('\n'), bytes.size() - 1) + 1);
        bytes.remove_prefix(piece.size());
        line_ += piece;
        held_bytes_ += piece.size();
        if (held_bytes_ > largest_head)
            throw Failure(Status::bad_gateway, "the response's fields are too large");
        if (!line_.ends_with('\n')) continue;
        const std::string line = std::exchange(line_, {});
        output +=
            take_line(std::string_view(line).substr(0, line.size() - (line.ends_with(line_end) ? 2 : 1)));
    }
    return output.append(bytes);
}

std::string ResponseRepair::take_line(std::string_view line) {
    if (part_ == Part::status_line) return take_status_line(line);
    if (part_ == Part::chunk_size) return take_chunk_size(line);
    if (part_ == Part::chunk_end) {
        part_ = line.empty() ? Part::chunk_size : Part::rest;
        return std::string(line).append(line_end);
    }
    if (line.empty()) return part_ == Part::fields ? end_head() : end_fields();
    take_field(line);
    return {};
}

std::string ResponseRepair::take_status_line(std::string_view line) {
    constexpr int status_digits = 3;
    if (line.empty()) return {};  // as some servers add after the previous body
    const std::string_view version = line.substr(0, line.find(' '));
    const std::string_view rest = trim(line.substr(version.size()));
    const char* status_end = std::from_chars(rest.data(), rest.data() + rest.size(), head_.status).ptr;
    if (!version.starts_with(version_start) || status_end - rest.data() != status_digits)
        throw Failure(Status::bad_gateway, "the response is malformed: it has no status line");
    head_.is_http10 = version == "HTTP/1.0";
    head_.reason = without_controls(rest.substr(status_digits));
    part_ = Part::fields;
    return {};
}

std::string ResponseRepair::take_chunk_size(std::string_view line) {
    constexpr int hexadecimal = 16;
    if (std::from_chars(line.data(), line.data() + line.size(), chunk_left_, hexadecimal).ec != std::errc())
        throw Failure(Status::bad_gateway, "the response is malformed: a chunk has no size");
    part_ = chunk_left_ == 0 ? Part::trailers : Part::chunk;
    held_bytes_ = 0;
    return fmt::format("{:x}\r\n", chunk_left_);
}

void ResponseRepair::take_field(std::string_view line) {
    if (line.starts_with(' ') || line.starts_with('\t')) {
        if (!head_.fields.empty()) head_.fields.back().value += ' ' + without_controls(line);
        return;
    }
    const size_t colon = line.find(':');
    const std::string_view name = trim(line.substr(0, colon));
    if (colon != std::string_view::npos && is_token(name))
        head_.fields.push_back({std::string(name), without_controls(line.substr(colon + 1))});
}

std::string ResponseRepair::end_head() {
    std::vector<std::string> codings = head_.items("Transfer-Encoding");
    std::erase_if(codings, [](const std::string& coding) { return coding.empty() || coding == "identity"; });
    const bool is_chunked =
        !codings.empty() && !any_of(codings, [](const std::string& coding) { return coding != "chunked"; });
    if (codings.empty()) head_.erase("Transfer-Encoding");
    std::vector<std::string> options = head_.items("Connection");
    if (std::erase_if(options, [](const std::string& option) { return !is_token(option); }) > 0) {
        head_.erase("Connection");
        if (!options.empty()) head_.set("Connection", fmt::to_string(fmt::join(options, ", ")));
    }
    if (is_chunked) {
        // RFC 9112, section 6.1: the chunks count, and such a server gets no second request.
        if (head_.is_http10 || head_.count("Content-Length") > 0) head_.set("Connection", "close");
        head_.is_http10 = false;
        head_.erase("Content-Length");
        head_.set("Transfer-Encoding", "chunked");
    }
    const std::string status_line =
        fmt::format("{}{} {:03} {}\r\n", version_start, head_.is_http10 ? 0 : 1, head_.status, head_.reason);
    const std::string fields = end_fields();
    if (is_chunked && may_have_body_ && status_allows_body(head_.status)) part_ = Part::chunk_size;
    return status_line + fields;
}

std::string ResponseRepair::end_fields() {
    std::string text;
    for (const Field& field : std::exchange(head_.fields, {}))
        text += fmt::format("{}: {}\r\n", field.name, field.value);
    part_ = Part::rest;
    held_bytes_ = 0;
    return text.append(line_end);
}

}  // namespace agentbox::gate
