#include "image/folder.hpp"

#include <map>

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/notice.hpp"

namespace agentbox::image {
namespace {

class Walk {
public:
    Walk(const Path& top, const EntrySink& sink)
        : top_(top),
          sink_(sink),
          top_folder_(open_without_symlinks(AT_FDCWD, top.str(), O_PATH | O_DIRECTORY)) {
        check(top_folder_.get(), "read", top.str());
    }

    void run() {
        while (!pending_.empty()) {
            const std::string prefix = std::move(pending_.back());
            pending_.pop_back();
            const Fd folder = open_without_symlinks(top_folder_.get(), prefix, O_RDONLY | O_DIRECTORY);
            check(folder.get(), "read", (top_ / prefix).str());
            for (const DirEntry& member : list_directory(folder.get()))
                visit(folder.get(), prefix, member.name);
        }
    }

private:
    void visit(int folder, const std::string& prefix, const std::string& name) {
        Entry entry{.name = prefix + name};
        const Path on_host = top_ / entry.name;
        struct statx status {};
        check(statx(folder, name.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &status), "read",
              on_host.str());
        entry.mode = status.stx_mode & ALLPERMS;
        entry.modified = status.stx_mtime.tv_sec;
        if ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
            notice(fmt::format("{} is a mount point, so it stays empty in the image", on_host));
            entry.kind = S_ISDIR(status.stx_mode) ? Entry::Kind::folder : Entry::Kind::file;
            return sink_(entry, [] { return std::string_view(); });
        }
        if (S_ISDIR(status.stx_mode)) {
            entry.kind = Entry::Kind::folder;
            pending_.push_back(entry.name + '/');
        } else if (S_ISLNK(status.stx_mode)) {
            entry.kind = Entry::Kind::symlink;
            entry.link = read_link(folder, name).value_or("");
        } else if (S_ISREG(status.stx_mode)) {
            entry.link = earlier_name(status, entry.name);
            entry.kind = entry.link.empty() ? Entry::Kind::file : Entry::Kind::hard_link;
        }
        if (entry.kind != Entry::Kind::file) return sink_(entry, {});
        entry.size = status.stx_size;
        const Fd file = open_at(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
        sink_(entry, chunks_of(check(file.get(), "read", on_host.str()), on_host.str()));
    }

    /// Empty unless this file was met before.
    std::string earlier_name(const struct statx& status, const std::string& name) {
        if (status.stx_nlink < 2) return {};
        const auto [first, is_new] =
            linked_.try_emplace({status.stx_dev_major, status.stx_dev_minor, status.stx_ino}, name);
        return is_new ? std::string() : first->second;
    }

    const Path& top_;
    const EntrySink& sink_;
    const Fd top_folder_;
    std::vector<std::string> pending_{"./"};
    std::map<std::tuple<uint32_t, uint32_t, uint64_t>, std::string> linked_;
};

}  // namespace

void read_folder(const Path& top, const EntrySink& sink) {
    Walk(top, sink).run();
}

}  // namespace agentbox::image
