#include "workspace/text_parser.hpp"

#include "core/wire.hpp"
#include "workspace/placeholder_search.hpp"

namespace agentbox {
namespace {

constexpr std::string_view sender = "the confined parser";

struct FileVersion {
    std::string bytes;
    NodeKind kind = NodeKind::absent;
    mode_t mode = 0;
    uint64_t size = 0;

    static FileVersion of(const ScannedFile& file) {
        return {std::string(file.bytes), file.node.kind, file.node.mode, file.node.size};
    }
    Node node() const { return {kind, mode, size}; }
    void fields(auto& visit) { visit(bytes, kind, mode, size); }
};

struct Request {
    FileVersion before;
    FileVersion after;
    std::optional<std::string> name;  ///< of a file to scan; without one, the edits are wanted
    bool is_packed = false;           ///< or else whether `after` holds a placeholder

    void fields(auto& visit) { visit(before, after, name, is_packed); }
};

std::string answer(const Request& request, PlaceholderSearch& search) {
    const auto& [before, after, name, is_packed] = request;
    if (is_packed) return wire::encode(search.finds_in(after.bytes));
    if (!name) return wire::encode(find_edits(before.bytes, after.bytes));
    const std::set<Concern> found = scan(*name, {before.node(), before.bytes}, {after.node(), after.bytes});
    return wire::encode(std::vector(found.begin(), found.end()));
}

void serve(const privsep::Parent& parent) {
    constexpr uint64_t most_unpacked = uint64_t{16} << 30;
    PlaceholderSearch search(most_unpacked);
    for (;;) parent.send(answer(wire::decode<Request>(parent.receive(), "agentbox"), search));
}

const privsep::Parser parser("agentbox-parse-text", serve);

}  // namespace

std::string TextParser::ask(std::string request) {
    // One file that ends the process should not spoil it for the others, but each try may take long.
    constexpr int most_failures = 3;
    if (failures_ == most_failures) fail("the confined parser keeps failing; check this machine's limits");
    try {
        privsep::Process& process = process_ ? *process_ : process_.emplace(parser);
        process.send(std::move(request));
        return process.receive();
    } catch (const Error&) {
        ++failures_;
        process_.reset();
        throw;
    }
}

FindEdits TextParser::edit_finder() {
    return [this](std::string_view before, std::string_view after) {
        const Request request{{std::string(before)}, {std::string(after)}};
        return wire::decode<std::vector<Edit>>(ask(wire::encode(request)), sender);
    };
}

bool TextParser::finds_placeholder(std::string bytes) {
    std::string request = wire::encode(Request{.after = {std::move(bytes)}, .is_packed = true});
    return wire::decode<bool>(ask(std::move(request)), sender);
}

std::set<Concern> TextParser::scan(std::string_view name, const ScannedFile& before,
                                   const ScannedFile& after) try {
    const Request request{FileVersion::of(before), FileVersion::of(after), std::string(name)};
    std::set<Concern> concerns;
    for (const Concern concern : wire::decode<std::vector<Concern>>(ask(wire::encode(request)), sender)) {
        const bool is_known =
            concern == Concern::host_executed || (is_from_scan(concern) && concern <= Concern::unscanned);
        concerns.insert(is_known ? concern : Concern::scan_failed);
    }
    return concerns;
} catch (const Error&) {
    return {Concern::scan_failed};
}

}  // namespace agentbox
