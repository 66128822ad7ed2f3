#include "plan/allowed_programs.hpp"

#include "plan/inside_files.hpp"
#include "plan/programs.hpp"
#include "sys/error.hpp"

namespace agentbox {

bool lists_program(const Policy& policy, const Host& host, const std::string& program) try {
    if (policy.commands.allow.empty()) return true;
    Policy lenient = policy;
    lenient.strict = false;  // what is degraded is not known yet
    const Plan plan = make_plan(lenient, host, "");
    const InsideFiles inside(plan, *host.files);
    const ProgramFiles allowed(plan.commands);
    bool is_there = false;
    for (const std::string& path : places_to_search(program, plan.environment, plan.start_folder)) {
        const Resolved found = resolve(inside, path);
        const auto host_path = inside.place_of(found.path).host_path;
        if (!is_executable(found.info) || !host_path) continue;
        if (allowed.holds(host_path->str())) return true;
        is_there = true;
    }
    return !is_there;
} catch (const Error&) {
    return true;
}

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
