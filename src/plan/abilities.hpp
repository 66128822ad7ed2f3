#pragma once

namespace agentbox {

/// What a kind of isolation can do. Code outside backends/ asks this, and never which kind it is.
struct Abilities {
    /// Its own mounts, network and process ids. Without them there is no gate, mask or overlay.
    bool has_namespaces = false;
    /// The command runs on another kernel, whose monitor runs inside the namespaces.
    bool has_guest = false;
    bool shows_devices = false;
    /// RLIMIT_NPROC can hold one command among several to a lower number of processes.
    bool limits_pids_of_one_command = false;
    /// The guest cannot outgrow its size, and only it knows how much of that is in use.
    bool has_fixed_memory = false;
    /// Host files stay open after the command that used them has ended.
    bool keeps_files_open = false;
};

}  // namespace agentbox
