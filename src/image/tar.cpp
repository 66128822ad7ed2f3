// The only file that has libarchive read anything, and always in a confined process. It decompresses and
// parses in two of them, so that the bytes between can be hashed and counted outside.

#include "image/tar.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <sys/time.h>

#include <csignal>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/error.hpp"
#include "core/wire.hpp"
#include "privsep/parser.hpp"
#include "sys/text.hpp"

namespace agentbox::image {
namespace {

/// Passes on one piece of a parser's output, which must not be empty.
using Emit = std::function<void(std::string_view piece)>;
using Support = int (*)(archive*);

/// libarchive peels up to 25 layers of compression as it opens a stream, and calls us back for none of them.
/// A few of those can hide years of empty blocks, so only a timer can end the wait.
class OpeningDeadline {
public:
    OpeningDeadline() { arm(cpu_seconds); }
    OpeningDeadline(const OpeningDeadline&) = delete;
    ~OpeningDeadline() { arm(0); }

private:
    static constexpr time_t cpu_seconds = 2;

    static void arm(time_t seconds) {
        const itimerval timer{.it_value = {.tv_sec = seconds}};
        setitimer(ITIMER_VIRTUAL, &timer, nullptr);
    }
};

class Reader {
public:
    Reader(Chunks source, std::initializer_list<Support> supported) : source_(std::move(source)) {
        for (const Support support : supported) {
            // A filter warns if it would have to run a program.
            if (!archive_ || support(archive_.get()) != ARCHIVE_OK)
                fail("this agentbox was built with a libarchive that lacks gzip, zstd, xz or bzip2");
        }
        checked(archive_read_open(archive_.get(), this, nullptr, supply, nullptr));
        // Nobody could count the bytes between two of them. Our source is a filter too.
        if (archive_filter_count(archive_.get()) > 2)
            fail("the archive is compressed more than once; decompress it once yourself");
    }
    Reader(const Reader&) = delete;

    /// Null at the end.
    archive_entry* next_entry() {
        archive_entry* entry = nullptr;
        const int status = archive_read_next_header(archive_.get(), &entry);
        if (status == ARCHIVE_EOF) return nullptr;
        // It warns of each name that is not ASCII, and then leaves the bytes alone, as we want.
        if (status != ARCHIVE_WARN || failure_) checked(status);
        return entry;
    }

    std::string_view next_chunk() {
        return {buffer_.data(), checked(archive_read_data(archive_.get(), buffer_.data(), buffer_.size()))};
    }

    bool has_read_past_header() const {
        return archive_filter_bytes(archive_.get(), 0) > archive_read_header_position(archive_.get());
    }

private:
    /// An exception must not unwind through C.
    static la_ssize_t supply(archive* /*archive*/, void* self, const void** bytes) {
        Reader& reader = *static_cast<Reader*>(self);
        try {
            const std::string_view chunk = reader.source_();
            *bytes = chunk.data();
            return static_cast<la_ssize_t>(chunk.size());
        } catch (...) {
            reader.failure_ = std::current_exception();
            return ARCHIVE_FATAL;
        }
    }

    size_t checked(la_ssize_t result) const {
        if (failure_) std::rethrow_exception(failure_);
        if (result >= 0) return result;
        const char* cause = archive_error_string(archive_.get());
        fail("the archive is damaged, or is not tar (plain, or with gzip, zstd, xz or bzip2): {}",
             cause != nullptr ? cause : "it ends early");
    }

    Chunks source_;
    std::exception_ptr failure_;
    std::vector<char> buffer_ = std::vector<char>(size_t{128} << 10);
    std::unique_ptr<archive, Support> archive_{archive_read_new(), archive_read_free};
};

std::string text_of(const char* text) {
    return text != nullptr ? text : "";
}

Entry describe(archive_entry* header) {
    Entry entry{.name = text_of(archive_entry_pathname(header)),
                .mode = archive_entry_perm(header),
                .modified = archive_entry_mtime(header)};
    if (const char* original = archive_entry_hardlink(header)) {
        entry.kind = Entry::Kind::hard_link;
        entry.link = original;
    } else if (archive_entry_filetype(header) == AE_IFLNK) {
        entry.kind = Entry::Kind::symlink;
        entry.link = text_of(archive_entry_symlink(header));
    } else if (archive_entry_filetype(header) == AE_IFDIR) {
        entry.kind = Entry::Kind::folder;
    } else if (archive_entry_filetype(header) == AE_IFREG) {
        entry.kind = Entry::Kind::file;
        entry.size = archive_entry_size(header);
    }
    return entry;
}

void emit_content(Reader& reader, const Emit& emit, std::string_view tag = {}) {
    for (std::string_view chunk; !(chunk = reader.next_chunk()).empty();)
        emit(std::string(tag).append(chunk));
}

void decompress(const Chunks& source, const Emit& emit) {
    std::optional<OpeningDeadline> deadline(std::in_place);
    Reader reader(source, {archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                           archive_read_support_filter_xz, archive_read_support_filter_bzip2,
                           archive_read_support_format_raw, archive_read_support_format_empty});
    if (reader.next_entry() == nullptr) return;
    deadline.reset();
    emit_content(reader, emit);
}

// Each piece from the tar parser is an entry, or starts with one of these.
constexpr std::string_view content_tag = "C";
constexpr std::string_view closed_tag = "Z";

/// Each field ends in a NUL, so that no name can hold one.
std::string encode(const Entry& entry) {
    return fmt::format("{1}{0}{2}{0}{3}{0}{4}{0}{5}{0}{6}{0}", '\0', static_cast<int>(entry.kind), entry.mode,
                       entry.size, static_cast<uint64_t>(entry.modified), entry.name, entry.link);
}

Entry decode(std::string_view piece) {
    const auto require = [](bool holds) {
        if (!holds) fail("the archive's parser sent a malformed entry; do not trust the archive");
    };
    const auto text = [&] {
        const size_t end = piece.find('\0');
        require(end != std::string_view::npos);
        return std::string(std::exchange(piece, piece.substr(end + 1)).substr(0, end));
    };
    const auto number = [&](uint64_t largest) {
        const std::optional<uint64_t> value = parse_unsigned(text());
        require(value && *value <= largest);
        return value.value_or(0);
    };
    Entry entry;
    entry.kind = static_cast<Entry::Kind>(number(static_cast<uint64_t>(Entry::Kind::special)));
    entry.mode = static_cast<mode_t>(number(UINT32_MAX));
    entry.size = number(UINT64_MAX);
    entry.modified = static_cast<time_t>(number(UINT64_MAX));
    entry.name = text();
    entry.link = text();
    return entry;
}

void parse_tar(const Chunks& source, const Emit& emit) {
    // libarchive keeps a sparse file's whole map, at twelve times its size in the archive.
    constexpr size_t largest_header = size_t{4} << 20;
    std::optional<size_t> header_size = 0;  // empty while content is read
    const Chunks bounded = [&] {
        const std::string_view chunk = source();
        if (header_size && (*header_size += chunk.size()) > largest_header)
            fail("the archive has a header of over {}M; make it again without --sparse",
                 largest_header >> 20);
        return chunk;
    };
    Reader reader(bounded, {archive_read_support_format_tar, archive_read_support_format_empty});
    while (archive_entry* header = reader.next_entry()) {
        header_size.reset();
        const Entry entry = describe(header);
        emit(encode(entry));
        if (entry.kind == Entry::Kind::file) emit_content(reader, emit, content_tag);
        header_size = 0;
    }
    if (reader.has_read_past_header()) emit(closed_tag);
}

void parse_package(const Chunks& source, const Emit& emit) {
    Reader reader(source, {archive_read_support_format_ar});
    while (archive_entry* header = reader.next_entry()) {
        if (text_of(archive_entry_pathname(header)).starts_with("data.tar"))
            return emit_content(reader, emit);
    }
    fail("it has no data.tar");
}

/// A piece of output, or an empty one at the end. Without one, the parser asks for input and waits for it, so
/// neither side ever writes while the other does.
using Answer = std::optional<std::string>;

template <void (*Parse)(const Chunks& source, const Emit& emit)>
void serve(const privsep::Parent& parent) {
    std::string input;
    const Chunks source = [&] {
        parent.send(wire::encode(Answer()));
        return std::string_view(input = parent.receive());
    };
    const Emit emit = [&](std::string_view piece) { parent.send(wire::encode(Answer(piece))); };
    Parse(source, emit);
    emit("");
}

const privsep::Parser decompressor("agentbox-decompress", serve<decompress>);
const privsep::Parser tar_parser("agentbox-parse-tar", serve<parse_tar>);
const privsep::Parser package_parser("agentbox-parse-deb", serve<parse_package>);

[[noreturn]] void fail_as_stalled() {
    fail("the archive's parser does not come to an end; do not trust the archive");
}

/// The pieces that `parser` emits, which are untrusted. Its process ends with the last copy of the result.
Chunks parse_confined(const privsep::Parser& parser, Chunks source) {
    return [process = std::make_shared<privsep::Process>(parser), source = std::move(source),
            last = std::make_shared<Answer>(), ends_told = std::make_shared<int>()]() -> std::string_view {
        Answer& answer = *last;
        if (answer && answer->empty()) return {};
        try {
            while (!(answer = wire::decode<Answer>(process->receive(), "the archive's parser"))) {
                // Each answer comes in time, so only this ends a parser that goes on asking.
                constexpr int most_ends = 16;
                const std::string_view input = source();
                if (input.empty() && ++*ends_told > most_ends) fail_as_stalled();
                process->send(std::string(input));
            }
        } catch (const privsep::Stopped& stopped) {
            if (stopped.signal == SIGVTALRM) fail("the archive decompresses to nothing; do not trust it");
            throw;
        }
        return *answer;
    };
}

}  // namespace

Chunks decompressed(Chunks source) {
    return parse_confined(decompressor, std::move(source));
}

Chunks data_of_package(Chunks source) {
    return parse_confined(package_parser, std::move(source));
}

bool read_tar(const Chunks& source, const EntrySink& sink) {
    const Chunks pieces = parse_confined(tar_parser, source);
    std::optional<std::string_view> ahead;  // read in search of content, which it is not
    uint64_t content_left = 0;
    const Chunks content = [&] {
        if (ahead) return std::string_view();
        const std::string_view piece = pieces();
        if (piece.starts_with(content_tag)) {
            const std::string_view bytes = piece.substr(content_tag.size());
            if (bytes.empty() || bytes.size() > content_left) fail_as_stalled();
            content_left -= bytes.size();
            return bytes;
        }
        ahead = piece;
        return std::string_view();
    };
    for (ahead = pieces(); ahead && !ahead->empty() && ahead != closed_tag; drain(content)) {
        const Entry entry = decode(*ahead);
        ahead.reset();
        content_left = entry.size;
        sink(entry, content);
    }
    const bool is_closed = ahead == closed_tag;
    drain(source);
    return is_closed;
}

}  // namespace agentbox::image
