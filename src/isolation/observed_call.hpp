#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace agentbox {

/// A system call that seccomp reported. Its thread waits meanwhile, so /proc/THREAD shows where it stands.
/// All text is the sandbox's own, and another thread may change it before the kernel reads it: report it,
/// and decide nothing by it.
struct ObservedCall {
    enum class Kind {
        look,        ///< stat, access or chdir
        read,        ///< open
        write,       ///< open for writing, or truncate
        create,      ///< the same, but the file may be missing
        add_name,    ///< mkdir, link and their like
        remove,      ///< unlink and rmdir
        replace,     ///< the new name in rename
        execute,     ///< execve
        run_loader,  ///< the dynamic loader was run as a program, and has been stopped
        refused,     ///< `name` was refused
        unreadable,  ///< the thread's memory is closed to us
        launch,      ///< the same at an execve, as it is when init starts a command
    };

    Kind kind = Kind::look;
    pid_t thread = 0;
    std::string path;  ///< absolute inside, with its symlinks and ".." as they came
    std::vector<std::string> arguments;
    std::string name;
    std::string hint;  ///< what would lift the refusal
};

using CallObserver = std::function<void(const ObservedCall&)>;

}  // namespace agentbox
