#include "plan/allowed_programs.hpp"

namespace agentbox {

ProgramFiles::ProgramFiles(const CommandPlan& plan) {
    for (const Path& path : plan.host_files) {
        struct stat status {};
        if (stat(path.c_str(), &status) == 0) files_.emplace(status.st_dev, status.st_ino);
    }
}

bool ProgramFiles::holds(const std::string& host_path) const {
    struct stat status {};
    return stat(host_path.c_str(), &status) == 0 && files_.contains({status.st_dev, status.st_ino});
}

}  // namespace agentbox
