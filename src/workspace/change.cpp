#include "workspace/change.hpp"

#include <sys/stat.h>

namespace agentbox {

bool Node::has_shape_of(const Node& other) const {
    return kind == other.kind && mode == other.mode && size == other.size && target == other.target &&
           device == other.device;
}

bool Node::looks_like(const Node& other) const {
    return has_shape_of(other) && (!is_file() || modified == other.modified);
}

uint64_t weight_of(std::string_view path, const Node& node) {
    constexpr size_t bytes_a_unit = 256;
    return 1 + (path.size() + node.target.size()) / bytes_a_unit;
}

mode_t widening_of(const Change& change) {
    const Node& before = change.before;
    const Node& after = change.after;
    if (!after.is_file() && !after.is_folder()) return 0;
    if (before.kind != after.kind) return after.mode & S_IWOTH;
    // Whoever can read a file could run a copy of it, so `chmod +x` gives nothing away.
    const mode_t runnable = after.is_file() ? (before.mode & (S_IRGRP | S_IROTH)) >> 2 : 0;
    const bool loses_sticky_bit = after.is_folder() && (before.mode & ~after.mode & S_ISVTX) != 0;
    return (after.mode & ~before.mode & ~runnable & (S_IRWXG | S_IRWXO)) |
           (loses_sticky_bit ? after.mode & (S_IWGRP | S_IWOTH) : 0);
}

std::string_view name_of(NodeKind kind) {
    return node_kind_names.at(static_cast<size_t>(kind));
}

std::string_view name_of(Concern concern) {
    return concern_names.at(static_cast<size_t>(concern));
}

std::string_view explain(Concern concern) {
    switch (concern) {
        case Concern::too_deep: return "it is nested too deeply";
        case Concern::too_large: return "it does not fit in changes.max_size";
        case Concern::crowded_out: return "it had to make room for smaller files and sources";
        case Concern::setuid: return "it has a setuid or setgid bit";
        case Concern::special_file: return "it is a device, FIFO or socket";
        case Concern::escaping_symlink:
            return "it is a symlink that may lead outside, or to a protected file";
        case Concern::host_executed: return "programs on the host may run it unasked";
        case Concern::masked: return "the command wrote it without seeing the real secrets";
        case Concern::wider_mode: return "its mode would let more users in";
        case Concern::history: return "git could bring out a held file from it";
        case Concern::last_copy: return "it may have moved to a path that was left out or held";
        case Concern::scan_failed: return "the output scan failed on it";
        case Concern::secret: return "it seems to hold a secret";
        case Concern::encoded: return "it holds a long encoded payload";
        case Concern::executable: return "it is a new executable";
        case Concern::script: return "it is a new script";
        case Concern::unscanned: return "it is too long to scan, or has turned from text to binary";
    }
    return {};
}

std::string_view verb_of(const Change& change) {
    if (!change.before.exists()) return "added";
    return change.after.exists() ? "modified" : "deleted";
}

}  // namespace agentbox
