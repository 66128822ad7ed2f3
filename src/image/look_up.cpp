#include "image/look_up.hpp"

#include "core/base/error.hpp"

namespace agentbox::image {
namespace {

constexpr size_t most_steps = 256;

class CountedFiles final : public FileView {
public:
    CountedFiles(const FileView& files, std::string_view name) : files_(files), name_(name) {}

    FileInfo info(const Path& path) const override {
        constexpr size_t shown = 60;
        if (++steps_ > most_steps) {
            fail("the path '{}' leads through over {} folders and symlinks; do not trust this image",
                 name_.substr(0, shown), most_steps);
        }
        return files_.info(path);
    }
    std::string link_target(const Path& path) const override { return files_.link_target(path); }
    std::vector<DirEntry> list(const Path& folder) const override { return files_.list(folder); }
    bool is_closed(const Path& folder) const override { return files_.is_closed(folder); }
    std::optional<std::string> read(const Path& path) const override { return files_.read(path); }

private:
    const FileView& files_;
    std::string_view name_;
    mutable size_t steps_ = 0;
};

}  // namespace

Resolved look_up(const FilesInRoot& files, std::string_view name) {
    return resolve(CountedFiles(files, name), name);
}

}  // namespace agentbox::image
