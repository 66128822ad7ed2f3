#pragma once

#include <unordered_set>

#include "image/entry.hpp"
#include "image/meter.hpp"
#include "plan/root.hpp"

namespace agentbox::image {

/// Writes untrusted entries below a new folder, and nowhere else.
///
/// A layer may write through a symlink of an earlier one, as to /lib where that leads to /usr/lib. So a
/// parent is first resolved as text, with our folder as "/", and the result is opened with symlinks
/// forbidden. Every change then names one component in that descriptor, and does not follow it.
class Unpacker {
public:
    /// Creates `top`.
    Unpacker(const FileView& files, const Path& top, Meter& meter);
    Unpacker(const Unpacker&) = delete;
    ~Unpacker() { leave(); }

    /// From here on, whiteouts remove what was added before.
    void begin_layer();
    EntrySink sink() {
        return [this](const Entry& entry, const Chunks& content) { add(entry, content); };
    }

private:
    void add(const Entry& entry, const Chunks& content);
    void create(const Entry& entry, const Path& path, const Chunks& content);
    void add_hard_link(const Entry& entry, const Path& path);
    void white_out(const Entry& entry, std::string_view name);
    void remove_earlier(const Path& path);
    void remove_earlier_below(const Path& folder);
    void remove(int folder, const Path& path);

    void enter(const Path& written);
    void leave();
    Fd open_folder(const Path& path) const;
    Fd make_folder(const Path& path);

    /// Holds hashes, since a million long paths would be gigabytes. A collision spoils only its own image.
    class PathSet {
    public:
        bool insert(const Path& path) { return hashes_.insert(std::hash<std::string>()(path.str())).second; }
        bool contains(const Path& path) const {
            return hashes_.contains(std::hash<std::string>()(path.str()));
        }

    private:
        std::unordered_set<size_t> hashes_;
    };

    const FilesInRoot files_;
    Meter& meter_;
    Fd top_;
    bool has_layers_ = false;
    PathSet in_this_layer_;
    PathSet cleared_;  ///< folders with nothing left of earlier layers
    PathSet dropped_;

    // The folder that the last entry went into.
    Fd folder_;
    Path folder_path_;
    std::optional<Path> folder_as_written_;  ///< empty once a removal may have changed where that leads
    timespec folder_time_{};
};

}  // namespace agentbox::image
