#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>

namespace agentbox {

/// Anything that stops agentbox. The text says what failed, why, and what to do.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// The steps whose failure has a fallback or a remedy of its own. Code tests these, and never the words.
enum class Step : uint8_t {
    other,
    create_namespaces,
    create_network,
    map_ids,
    set_host_name,
    make_mounts_private,
    mount_proc,
    mount_overlay,
    copy_files,
    pivot_root,
    change_apparmor_profile,
    take_selinux_label,
    load_filter,
    adopt_orphans,
    create_scratch_folder,
    trace_command,
    enter_start_folder,
};

/// What a system call was for.
struct Action {
    Action(Step known);
    Action(std::string_view its_words, Step its_step = Step::other) : words(its_words), step(its_step) {}
    Action(const char* its_words) : words(its_words) {}
    Action(const std::string& its_words) : words(its_words) {}

    std::string_view words;  ///< completes "cannot ..."
    Step step = Step::other;
};

/// A failed system call, kept in parts so that it can cross from init to the supervisor.
class SystemError : public Error {
public:
    SystemError(Action failed, int error_number, std::string_view failed_path = {});

    /// True if descriptors ran out. Then no advice about the step applies.
    bool names_its_remedy() const;

    Step step;
    std::string action;
    int code;
    std::string path;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Passes a system call's result through, or throws errno.
template <typename Integer>
Integer check(Integer result, Action action, std::string_view path = {}) {
    if (result < 0) throw SystemError(action, errno, path);
    return result;
}

template <typename Call>
auto retry_on_eintr(Call call) {
    for (;;) {
        const auto result = call();
        if (result >= 0 || errno != EINTR) return result;
    }
}

}  // namespace agentbox
