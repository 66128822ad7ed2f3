#pragma once

#include <string>
#include <vector>

#include "core/base/fd.hpp"

namespace agentbox::service {

/// Takes the place of a detached process's stderr, so that its notices can go to whoever they concern.
class NoticeBoard {
public:
    NoticeBoard();

    int descriptor() const { return source_.get(); }
    /// Reads what has been written. Only the newest lines are held.
    void collect();
    /// The lines since the last time, without "agentbox: ".
    std::vector<std::string> take();

private:
    Fd source_;
    std::string text_;
};

}  // namespace agentbox::service
