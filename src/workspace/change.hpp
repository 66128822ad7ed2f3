#pragma once

// How writes leave a sandbox:
//
//   compare   the sandbox's tree against the host's  ->  Changes
//   review    adds each one's concerns, and decides which are held back
//   store     keeps them, with their content, until they are applied or discarded
//   select    the ones that the user asks for        ->  patch, or apply
//
// An export is the same list made from one folder, and applied at once.

#include <sys/types.h>

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "host/host.hpp"

namespace agentbox {

enum class NodeKind { absent, file, directory, symlink, fifo, socket, character_device, block_device };
constexpr std::array<std::string_view, 8> node_kind_names{
    "absent", "file", "directory", "symlink", "fifo", "socket", "character_device", "block_device"};

/// What is at one path.
struct Node {
    NodeKind kind = NodeKind::absent;
    mode_t mode = 0;
    uint64_t size = 0;   ///< of a file, holes included
    std::string target;  ///< of a symlink
    dev_t device = 0;
    FileTime modified;
    std::optional<uint64_t> stored_at;  ///< where a kept file's bytes are in the run's content file

    bool exists() const { return kind != NodeKind::absent; }
    bool is_file() const { return kind == NodeKind::file; }
    bool is_folder() const { return kind == NodeKind::directory; }
    bool is_symlink() const { return kind == NodeKind::symlink; }
    bool is_special() const { return kind >= NodeKind::fifo; }

    /// Alike in all but a file's bytes and times.
    bool has_shape_of(const Node& other) const;
    /// Alike as far as can be told without reading a file.
    bool looks_like(const Node& other) const;
};

/// Something about a change that its user should know, the gravest first.
enum class Concern {
    // Nothing was stored, so nothing can be applied.
    too_deep,
    too_large,
    crowded_out,
    // Held back until asked for by path.
    setuid,
    special_file,
    escaping_symlink,
    host_executed,
    masked,
    wider_mode,
    last_copy,
    history,
    scan_failed,
    // From the output scan; held back only if the policy says so.
    secret,
    encoded,
    executable,
    script,
    unscanned,
};
constexpr std::array<std::string_view, 17> concern_names{
    "too_deep",      "too_large", "crowded_out", "setuid",    "special_file", "escaping_symlink",
    "host_executed", "masked",    "wider_mode",  "last_copy", "history",      "scan_failed",
    "secret",        "encoded",   "executable",  "script",    "unscanned"};

constexpr bool is_left_out(Concern concern) {
    return concern <= Concern::crowded_out;
}
constexpr bool is_from_scan(Concern concern) {
    return concern >= Concern::secret;
}

struct Change {
    Node before;                ///< on the host
    Node after;                 ///< in the sandbox
    bool host_changed = false;  ///< during the run, so `before` may not be what the command saw
    std::set<Concern> concerns;
    bool held = false;  ///< because of the first concern
    /// The bytes of `before`, where the host has had others since. Only until they are stored.
    std::shared_ptr<const std::string> original;
    /// The masked file whose mask the command has moved or copied here. An apply writes its real content.
    std::optional<std::string> mask_source;

    bool makes_folder() const { return after.is_folder() && !before.is_folder(); }
    bool removes_folder() const { return before.is_folder() && !after.is_folder(); }
    bool is_left_out() const { return !concerns.empty() && agentbox::is_left_out(*concerns.begin()); }
};

/// By relative path. Each entry of an added or deleted folder has a change of its own.
using Changes = std::map<std::string, Change>;

/// How often an entry counts against `changes.max_files`. Long names count several times, so that the limit
/// bounds our memory too.
uint64_t weight_of(std::string_view path, const Node& node);

/// The bits of the new mode that let other users do what they could not.
mode_t widening_of(const Change& change);

std::string_view name_of(NodeKind kind);
std::string_view name_of(Concern concern);
/// Completes "held back PATH: ".
std::string_view explain(Concern concern);
/// "added", "modified" or "deleted".
std::string_view verb_of(const Change& change);

}  // namespace agentbox
