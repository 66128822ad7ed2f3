#pragma once

#include "host/host.hpp"

namespace agentbox {

/// A running sandbox's files, as one of its threads sees them now. No look-up leaves its root.
///
/// The sandbox chooses the paths, and the supervisor's loop waits meanwhile. So each of these answers a
/// bounded number of questions, and then calls everything closed. So it does what /proc holds, whose links
/// mean something else to us.
class LiveFiles final : public FileView {
public:
    explicit LiveFiles(pid_t thread);

    FileInfo info(const Path& path) const override;
    std::string link_target(const Path& path) const override;
    std::vector<DirEntry> list(const Path& /*folder*/) const override { return {}; }
    bool is_closed(const Path& /*folder*/) const override { return false; }
    std::optional<std::string> read(const Path& /*path*/) const override { return std::nullopt; }
    std::optional<std::string> read_start(const Path& path) const override;

private:
    Fd find(const Path& path) const;

    Fd root_;
    mutable int questions_left_ = 400;
};

}  // namespace agentbox
