#pragma once

#include <linux/seccomp.h>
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
        look,      ///< stat, access or chdir
        read,      ///< open
        write,     ///< open for writing, or truncate
        create,    ///< the same, but the file may be missing
        add_name,  ///< mkdir, link and their like
        remove,    ///< unlink and rmdir
        replace,   ///< the new name in rename
        execute,   ///< execve
        refused,   ///< `name` was refused
    };

    Kind kind = Kind::look;
    pid_t thread = 0;
    std::string path;          ///< absolute inside, with its symlinks and ".." as they came
    bool follows_link = true;  ///< in the last component
    std::vector<std::string> arguments;
    std::string name;
    std::string hint;  ///< what would lift the refusal
};

using CallObserver = std::function<void(const ObservedCall&)>;

/// True of init, and of a command until its first execve.
bool runs_agentbox(pid_t thread);

/// What `call` does to each file that it names. Nothing if it names none, if the thread's memory is closed
/// to us, or if it is how init starts a command.
std::vector<ObservedCall> read_file_call(const seccomp_notif& call);

/// The path at `address` in a thread's memory, taken from its descriptor `folder`, as we can open it. Empty
/// if it cannot be read.
std::string read_path(pid_t thread, int folder, uint64_t address);

/// Cuts a command line down to what a report may hold, and marks the cut with "...".
std::vector<std::string> shortened(const std::vector<std::string>& arguments);

}  // namespace agentbox
