#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace agentbox {

/// Filters that narrow the allowlist. rules.cpp defines each.
enum class Guard {
    arguments,
    no_setuid,
    no_setgid,
    no_memfd,
    no_debugging,
    fixed_affinity,
    shared_host,
    no_unix_sockets,
    no_truncate,
    no_signal_owner,
    no_listener,
    ask_forks,
    ask_child_handler,
    ask_files,
    ask_processes,
    ask_signals,
    ask_loader,
    ask_removals,
    ask_renames,
    ask_connects,
    ask_exit_tracers,
    ask_init_only,
    tell_programs,
    tell_everything,
};
constexpr size_t guard_count = static_cast<size_t>(Guard::tell_everything) + 1;
/// These put calls to a listener instead of refusing them. Linux allows one, so they share a filter.
constexpr bool needs_listener(Guard guard) {
    return guard >= Guard::ask_forks;
}

/// Init answers these itself.
constexpr bool asks_init(Guard guard) {
    return guard >= Guard::ask_renames && guard <= Guard::ask_init_only;
}

/// A rename or link with this as its sixth argument is not put to init, which could not answer its own. A
/// command that passes it only goes without init's help.
constexpr uint64_t unasked_call = 0x6167656e74626f78;
/// How `ask_init_only` refuses a second listener. The kernel and every other sandbox say EBUSY.
constexpr int listener_is_inits = EALREADY;

}  // namespace agentbox
