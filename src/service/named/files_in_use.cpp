#include "service/named/files_in_use.hpp"

#include "sys/processes.hpp"
#include "sys/text.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox::service {
namespace {

constexpr size_t most_paths = 20'000;

}  // namespace

FilesInUse::FilesInUse(pid_t init) {
    for (const ProcessEntry& process : descendants_of(init)) {
        if (is_written_.size() > most_paths) return;
        if (const auto folder = read_link(AT_FDCWD, fmt::format("/proc/{}/cwd", process.pid)))
            is_written_.try_emplace(*folder);
        add_descriptors(process.pid);
        add_mappings(process.pid);
    }
}

void FilesInUse::add_descriptors(pid_t pid) try {
    const Fd links = open_at(AT_FDCWD, fmt::format("/proc/{}/fd", pid), O_RDONLY | O_DIRECTORY);
    if (!links) return;
    for (const DirEntry& link : list_directory(links.get())) {
        const auto path = read_link(links.get(), link.name);
        struct stat status {};  // the link's own mode says how the file was opened
        if (path && path->starts_with('/') &&
            fstatat(links.get(), link.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0)
            is_written_[*path] |= (status.st_mode & S_IWUSR) != 0;
    }
} catch (const SystemError& error) {
    if (error.code != ENOENT && error.code != ESRCH) throw;  // the process has ended
}

void FilesInUse::add_mappings(pid_t pid) {
    const std::string table = read_process_file(pid, "maps");
    for (const std::string_view line : split(table, '\n')) {
        const size_t path = line.find('/');
        if (path == std::string_view::npos) continue;
        const std::string_view access = line.substr(line.find(' ') + 1, 4);
        is_written_[std::string(line.substr(path))] |= access[1] == 'w' && access[3] == 's';
    }
}

InUse FilesInUse::below(const std::vector<Path>& tops) const {
    InUse found;
    for (const Path& top : tops) {
        for (const auto& [name, is_written] : is_written_) {
            // A monitor has the guest's root somewhere below its own.
            const size_t start = (name + '/').find(top.str() + '/');
            if (start == std::string::npos) continue;
            std::string path = name.substr(std::min(name.size(), start + top.str().size() + 1));
            if (!relative::is_well_formed(path) || is_too_deep(path) || path.ends_with(" (deleted)"))
                continue;
            if (is_written) found.written.insert(path);
            while (found.paths.insert(path).second) path = relative::parent(path);
        }
    }
    return found;
}

}  // namespace agentbox::service
