#include "audit/reader.hpp"

#include "core/base/error.hpp"

namespace agentbox::audit {
namespace {

constexpr size_t block_size = size_t{256} << 10;

void check_file(const LogFile& file, ChainCheck& chain) {
    Place place{file.name, 1};
    std::string line;  // of one that is too long, only enough to show that
    for (uint64_t offset = 0; offset < file.size; offset += block_size) {
        const std::string block = file.read(offset, std::min<uint64_t>(block_size, file.size - offset));
        for (std::string_view rest = block; !rest.empty();) {
            const size_t newline = rest.find('\n');
            if (line.size() <= longest_line) line += rest.substr(0, newline);
            if (newline == std::string_view::npos) break;
            chain.add(line, place);
            line.clear();
            ++place.line;
            rest.remove_prefix(newline + 1);
        }
    }
    chain.add(line, place, file.name == current_file && line.size() <= longest_line);
}

bool visit_backwards(const LogFile& file, const std::function<bool(std::string_view)>& visit) {
    std::string text;
    for (uint64_t end = file.size; end > 0;) {
        const size_t count = std::min<uint64_t>(block_size, end);
        end -= count;
        text.insert(0, file.read(end, count));
        for (size_t newline = 0; (newline = text.rfind('\n')) != std::string::npos; text.resize(newline)) {
            if (!visit(std::string_view(text).substr(newline + 1))) return false;
        }
        if (text.size() > longest_line) text.resize(longest_line + 1);
    }
    return visit(text);
}

}  // namespace

LogReader::LogReader(const Host& host) {
    const std::optional<LogFolder> folder = LogFolder::for_reading(host);
    if (!folder) return;
    Fd lock;
    try {
        // Root must not leave a lock file of its own in a user's folder.
        if (faccessat(folder->descriptor(), lock_file, F_OK, 0) == 0) lock = folder->lock();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a read-only copy, or a writer that is stopped
    }
    for (const std::string& name : folder->rotated_files()) files_.push_back(folder->open(name, O_RDONLY));
    files_.push_back(folder->open(current_file, O_RDONLY));
}

ChainReport LogReader::verify(const std::optional<Head>& kept_head) const {
    ChainCheck chain(kept_head);
    for (const LogFile& file : files_) {
        check_file(file, chain);
        if (!file.descriptor && files_.size() > 1) chain.complain("missing", {file.name}, "the file is gone");
    }
    return chain.finish();
}

void LogReader::newest_first(const std::function<bool(std::string_view)>& visit) const {
    for (auto file = files_.rbegin(); file != files_.rend() && visit_backwards(*file, visit);) ++file;
}

}  // namespace agentbox::audit
