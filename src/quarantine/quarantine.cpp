#include "quarantine/quarantine.hpp"

#include <ctime>

#include "core/base/error.hpp"
#include "sys/text.hpp"
#include "workspace/compare.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox::quarantine {

Quarantine::Quarantine(const Policy& policy, const Host& host, const Plan& plan)
    : policy_(policy),
      host_(host),
      plan_(plan),
      history_(std::in_place, host, plan, coarse_now()),
      guard_(host, plan, coarse_now()) {
    const auto is_writable = [&](const Path& path) {
        return any_of(plan.writable, [&](const Path& top) { return top.contains(path); });
    };
    const auto index_of = [&](const Path& target) {
        return static_cast<size_t>(std::ranges::find(plan.mounts, target, &Mount::target) -
                                   plan.mounts.begin());
    };
    std::vector<Path> masked;
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::mask) masked.push_back(mount.source);
    }
    for (size_t index = 0; index < plan.mounts.size(); ++index) {
        const Mount& mount = plan.mounts[index];
        if (!mount.is_cover() || mount.kind == MountKind::pin || !is_writable(mount.source)) continue;
        const bool is_first = covered_.emplace(mount.source, host.files->info(mount.source).inode).second;
        if (mount.kind == MountKind::shadow) shadows_.emplace_back(mount.source, scratch_name(index), masked);
        if (mount.kind != MountKind::divert || !is_first) continue;
        const Path copy(mount.content);
        configs_.emplace_back(mount.source,
                              relative::join(scratch_name(index_of(copy.parent())), copy.name()),
                              plan.mounts.at(index_of(copy)).content);
    }
    for (const MaskFile& mask : MaskFile::all_in(plan)) {
        if (is_writable(mask.host_path())) masks_.push_back(mask);
    }
}

void Quarantine::exchange_copies(FileTime settled, Outcome& outcome) {
    if (!scratch_ || !history_) return;
    // One failure must not keep the other files from their review.
    const auto attempt = [&](const auto& step) {
        try {
            step();
        } catch (const Error& error) {
            outcome.errors.emplace_back(error.what());
        }
    };
    for (DivertedConfig& config : configs_)
        attempt([&] { config.exchange(*scratch_, plan_, policy_.filesystem.mask_secrets, outcome.held); });
    for (Shadow& shadow : shadows_)
        attempt([&] { shadow.exchange(*scratch_, settled, *history_, outcome.held); });
    for (MaskFile& mask : masks_) {
        attempt([&] {
            if (auto version = mask.take_write(*scratch_, settled))
                outcome.held.add(mask.host_path(), {std::move(*version), Concern::masked});
        });
    }
}

Quarantine::Outcome Quarantine::review(FileTime settled, pid_t init) {
    Outcome outcome;
    if (!history_) return outcome;
    const std::optional<Sleep> earlier = std::exchange(sleep_, std::nullopt);
    std::optional<Sleep> sleep = Sleep::of(init);
    exchange_copies(settled, outcome);  // first, since a new remote is one more place to review
    outcome.unsearched = guard_.review(settled, earlier, *history_, outcome.held);
    outcome.has_waiting_files = guard_.has_waiting_files();
    if (!outcome.has_waiting_files && outcome.unsearched.empty()) sleep_ = std::move(sleep);
    history_->rest();
    std::erase_if(covered_, [&](const auto& entry) {
        const bool is_replaced = host_.files->info(entry.first).inode != entry.second;
        if (is_replaced) outcome.uncovered.push_back(entry.first);
        return is_replaced;
    });
    return outcome;
}

void Quarantine::start_anew() {
    history_.emplace(host_, plan_, coarse_now());
    guard_.start_anew(coarse_now());
    Outcome nothing;
    exchange_copies(FileTime::max(), nothing);
}

void Quarantine::finish() const {
    for (const Shadow& shadow : shadows_) shadow.finish();
}

}  // namespace agentbox::quarantine
