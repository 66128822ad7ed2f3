// What is noted before a run, for the comparison after it.

#include <thread>

#include "workspace/compare.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {

bool is_open_to(Owner reader, const Entry& entry) {
    const mode_t needed = entry.is_folder() ? S_IROTH | S_IXOTH : S_IROTH;
    const int shift = entry.owner.uid == reader.uid ? 6 : entry.owner.gid == reader.gid ? 3 : 0;
    return entry.is_symlink() || (entry.mode >> shift & needed) == needed;
}

Snapshot take_snapshot(const Tree& host, const Excluded& excluded, std::optional<Owner> copier) {
    Snapshot snapshot;
    for (std::vector<std::string> folders{""}; !folders.empty();) {
        const std::string folder = std::move(folders.back());
        folders.pop_back();
        for (const std::string& name : host.list(folder).value_or(std::vector<std::string>())) {
            const std::string path = relative::join(folder, name);
            if (excluded.contains(path)) continue;
            const Entry& entry = snapshot.entries[path] = host.inspect(path);
            if (copier && (snapshot.closed.contains(folder) || !is_open_to(*copier, entry)))
                snapshot.closed.insert(path);
            if (entry.is_folder() && !is_too_deep(path)) folders.push_back(path);
        }
    }
    return snapshot;
}

FileTime coarse_now() {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return file_time(now);
}

FileTime mark_start_of_run() {
    const FileTime start = std::chrono::system_clock::now();
    constexpr int most_naps = 100;  // in case the clock is set back meanwhile
    for (int naps = 0; naps < most_naps && coarse_now() < start; ++naps)
        std::this_thread::sleep_for(std::chrono::microseconds(200));
    return start;
}

}  // namespace agentbox
