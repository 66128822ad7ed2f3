#include "core/base/error.hpp"
#include "covers/covers.hpp"
#include "git/keys.hpp"
#include "policy/flag_text.hpp"
#include "quarantine/masks.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

class MaskReadReporter final : public Observer {
public:
    void prepare(const Plan& plan) override {
        plan_ = &plan;
        masks_ = quarantine::MaskFile::all_in(plan);
    }

    void attach(Handles& handles, Controls& /*controls*/) override {
        if (handles.scratch) scratch_.emplace(handles.scratch.get(), Tree::Modes::override);
    }

    void begin(const protocol::Spawn& /*command*/) override {
        if (!masks_.empty()) next_look_ = Clock::now() + interval;
    }

    /// A server that runs for hours has read its settings in the first second.
    void watch(Poller& poller) override {
        if (!next_look_) return;
        poller.at(*next_look_, [this] {
            next_look_ = Clock::now() + interval;
            look(false);
        });
    }

    void report(Result& result) override {
        next_look_.reset();
        look(result.exit_code != 0);
        for (const Path& path : std::exchange(read_, {})) {
            const auto is_same = [&](const Denial& denial) {
                return denial.kind == "file" && denial.target == path.str();
            };
            if (!any_of(result.denials.entries, is_same))
                result.denials.add({"file", path.str(), 1, flag_for(path)});
        }
    }

private:
    static constexpr auto interval = 1s;

    std::string flag_for(const Path& path) const {
        return FlagUse{"--ro", name_in_workspace(path, *plan_)}.str();
    }

    /// Git reads its configuration for any job, and misses the credentials only in one that then fails.
    void look(bool has_failed) {
        constexpr size_t most_named = 3;
        if (!scratch_) return;
        std::vector<std::string> names;
        std::vector<std::string> flags;
        for (const quarantine::MaskFile& mask : masks_) {
            const Path& path = mask.host_path();
            if (mask.is_git_config() &&
                (!has_failed || !git::holds_credentials(quarantine::read_version(path).bytes.value_or(""))))
                continue;
            if (!mask.was_read(*scratch_) || !read_.insert(path).second) continue;
            names.push_back(name_in_workspace(path, *plan_));
            flags.push_back(flag_for(path));
        }
        if (names.empty()) return;
        const std::string more =
            names.size() > most_named ? fmt::format(" and {} more", names.size() - most_named) : "";
        names.resize(std::min(names.size(), most_named));
        flags.resize(names.size());
        notice(fmt::format("the command read {}{} with the secrets hidden; to show them, add {}",
                           fmt::join(names, ", "), more, fmt::join(flags, " ")));
    }

    const Plan* plan_ = nullptr;
    std::vector<quarantine::MaskFile> masks_;
    std::optional<Tree> scratch_;
    std::optional<Clock::time_point> next_look_;
    std::set<Path> read_;
};

}  // namespace

std::unique_ptr<Observer> make_mask_read_reporter() {
    return std::make_unique<MaskReadReporter>();
}

}  // namespace agentbox
