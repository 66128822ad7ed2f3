// The only file that calls libarchive. It decompresses and parses in two readers, so that the bytes between
// them can be hashed and counted. It never touches the disk.

#include "image/tar.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "sys/error.hpp"

namespace agentbox::image {
namespace {

using Support = int (*)(archive*);

/// libarchive peels up to 25 layers of compression as it opens a stream, and calls us back for none of them.
/// A few of those can hide years of empty blocks, so only a timer can end the wait.
class OpeningDeadline {
public:
    OpeningDeadline() : previous_(signal(SIGVTALRM, give_up)) { arm(cpu_seconds); }
    OpeningDeadline(const OpeningDeadline&) = delete;
    ~OpeningDeadline() {
        arm(0);
        signal(SIGVTALRM, previous_);
    }

private:
    static constexpr time_t cpu_seconds = 2;

    static void arm(time_t seconds) {
        const itimerval timer{.it_value = {.tv_sec = seconds}};
        setitimer(ITIMER_VIRTUAL, &timer, nullptr);
    }

    static void give_up(int /*signal*/) {
        constexpr std::string_view message =
            "agentbox: the archive decompresses to nothing; do not trust it\n";
        constexpr int refused = 125;
        std::ignore = write(STDERR_FILENO, message.data(), message.size());
        _exit(refused);
    }

    sighandler_t previous_;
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

}  // namespace

Chunks decompressed(Chunks source) {
    const OpeningDeadline deadline;
    const auto reader = std::make_shared<Reader>(
        std::move(source),
        std::initializer_list<Support>{archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                                       archive_read_support_filter_xz, archive_read_support_filter_bzip2,
                                       archive_read_support_format_raw, archive_read_support_format_empty});
    if (reader->next_entry() == nullptr) return [] { return std::string_view(); };
    return [reader] { return reader->next_chunk(); };
}

bool read_tar(const Chunks& source, const EntrySink& sink) {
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
    const Chunks content = [&] { return reader.next_chunk(); };
    while (archive_entry* header = reader.next_entry()) {
        header_size.reset();
        const Entry entry = describe(header);
        sink(entry, content);
        if (entry.kind == Entry::Kind::file) drain(content);
        header_size = 0;
    }
    const bool is_closed = reader.has_read_past_header();
    drain(source);
    return is_closed;
}

}  // namespace agentbox::image
