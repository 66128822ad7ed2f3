#include "core/base/error.hpp"

#include <cstring>

namespace agentbox {
namespace {

/// Any step of any command can meet these, and the remedy is the same.
std::string_view remedy_for_scarcity(int error_number) {
    if (error_number == EMFILE) return "; raise 'ulimit -n'";
    if (error_number == ENFILE) return "; close some of the machine's files, or raise fs.file-max";
    if (error_number == ETOOMANYREFS)
        return "; your processes have too many descriptors in transit, so end some or raise 'ulimit -n'";
    return {};
}

std::string_view words_for(Step step) {
    switch (step) {
        case Step::create_namespaces: return "create the namespaces";
        case Step::create_network: return "create a network namespace";
        case Step::map_ids: return "map ids through";
        case Step::set_host_name: return "set the host name";
        case Step::make_mounts_private: return "make the mounts private";
        case Step::mount_proc: return "mount a new proc";
        case Step::mount_overlay: return "mount a new overlay";
        case Step::copy_files: return "copy into the sandbox";
        case Step::pivot_root: return "pivot to the new root";
        case Step::change_apparmor_profile: return "change to the AppArmor profile";
        case Step::take_selinux_label: return "take the SELinux label";
        case Step::load_filter: return "load the seccomp filter";
        case Step::adopt_orphans: return "adopt orphans";
        case Step::create_scratch_folder: return "create the scratch folder";
        case Step::trace_command: return "trace the command in place of a seccomp listener";
        case Step::enter_start_folder: return "start in the folder";
        case Step::other: break;
    }
    return "go on";
}

}  // namespace

Action::Action(Step known) : words(words_for(known)), step(known) {}

SystemError::SystemError(Action failed, int error_number, std::string_view failed_path)
    : Error(fmt::format("cannot {}{}{}: {}{}", failed.words, failed_path.empty() ? "" : " ", failed_path,
                        std::strerror(error_number), remedy_for_scarcity(error_number))),
      step(failed.step),
      action(failed.words),
      code(error_number),
      path(failed_path) {}

bool SystemError::names_its_remedy() const {
    return !remedy_for_scarcity(code).empty();
}

}  // namespace agentbox
