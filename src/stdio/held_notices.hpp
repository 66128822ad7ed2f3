#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sys/event_loop.hpp"
#include "sys/notice_holder.hpp"

namespace agentbox {

/// Our own lines, while a program draws on the whole screen. They are printed when it stops, or ends.
class HeldNotices final : public NoticeHolder {
public:
    /// `master` is the command's terminal, and outlives this.
    explicit HeldNotices(int master);
    HeldNotices(const HeldNotices&) = delete;
    ~HeldNotices() override;

    bool hold(std::string_view message) override;
    /// Follows the command's output, as EscapeFilter has spelled it.
    void see(std::string_view output);
    /// Each turn of the loop, while the screen is the command's.
    void watch(Poller& poller);
    /// The screen is the caller's again, until the next `watch`.
    void release();

private:
    bool is_screen_taken() const;
    void print();

    int master_;
    bool is_released_ = false;
    bool is_on_alternate_screen_ = false;
    std::optional<Clock::time_point> free_since_;
    std::vector<std::string> lines_;
    size_t omitted_ = 0;
};

}  // namespace agentbox
