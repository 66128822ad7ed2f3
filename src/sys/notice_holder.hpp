#pragma once

#include <string_view>

namespace agentbox {

/// Keeps notices back while they would spoil what is on the screen.
class NoticeHolder {
public:
    virtual ~NoticeHolder() = default;
    /// Returns whether it has taken the message, which it must later pass to `notice_at_once`.
    virtual bool hold(std::string_view message) = 0;
};

/// `notice` asks `holder` first, on this thread of this process. Null ends that.
void set_notice_holder(NoticeHolder* holder);
void notice_at_once(std::string_view message);

}  // namespace agentbox
