#include "quarantine/version.hpp"

#include <sys/mman.h>

#include "core/base/error.hpp"
#include "host/acting_owner.hpp"
#include "workspace/apply.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox::quarantine {
namespace {

constexpr size_t largest_held = size_t{4} << 20;

class OneFile final : public ContentSource {
public:
    OneFile(const Node& node, std::string_view bytes) : node_(node), file_(file_in_memory(bytes)) {}

    std::optional<Content> content_of(const std::string& /*path*/, const Node& node) override {
        return &node == &node_ ? std::optional(Content{file_.get(), 0, node.size}) : std::nullopt;
    }

private:
    const Node& node_;
    Fd file_;
};

}  // namespace

Version Version::of_text(std::string text, mode_t mode) {
    Version version;
    version.entry.kind = NodeKind::file;
    version.entry.mode = mode;
    version.entry.size = text.size();
    version.bytes = std::move(text);
    return version;
}

bool Version::operator==(const Version& other) const {
    if (!entry.has_shape_of(other.entry)) return false;
    if (!entry.is_file() || (bytes && other.bytes)) return bytes == other.bytes;
    return entry.inode == other.entry.inode && entry.status_changed == other.entry.status_changed;
}

const Tree& host_tree() {
    static const Fd root(check(open("/", O_PATH | O_CLOEXEC), "open", "/"));
    static const Tree tree(root.get(), Tree::Modes::override);
    return tree;
}

Version read_version(const Tree& tree, const std::string& path) {
    Version version{tree.inspect(path)};
    if (!version.entry.is_file() || version.entry.size > largest_held) return version;
    if (const Fd file = tree.open_file(path)) version.bytes = read_all(file.get(), largest_held);
    if (version.bytes) version.entry.size = version.bytes->size();
    return version;
}

void put_version(const Tree& tree, const std::string& path, const Version& version) {
    Changes changes{{path, {tree.inspect(path), version.entry}}};
    for (std::string up = relative::parent(path); version.exists() && !tree.inspect(up).exists();
         up = relative::parent(up))
        changes[up].after = {.kind = NodeKind::directory, .mode = 0755};
    OneFile source(changes.at(path).after, version.bytes.value_or(""));
    Journal journal(tree);
    const std::vector<Conflict> conflicts = apply_changes(changes, source, tree, journal);
    if (!conflicts.empty()) fail("cannot replace /{}: {}", path, conflicts.front().reason);
}

void put_on_scratch(const Tree& scratch, const std::string& path, const Version& version) {
    const ActingOwner acting(scratch.inspect("").owner);
    put_version(scratch, path, version);
}

bool remove_empty_folder(const Tree& tree, const std::string& path) {
    const Fd parent = tree.open(relative::parent(path), O_PATH | O_DIRECTORY);
    return parent && unlinkat(parent.get(), relative::name(path).c_str(), AT_REMOVEDIR) == 0;
}

bool for_each_file(const Tree& tree, const std::string& top,
                   const std::function<bool(const std::string&)>& enters,
                   const std::function<void(const std::string&)>& visit) {
    constexpr size_t most_entries = 20'000;
    bool is_complete = true;
    std::vector<std::string> paths{top};
    // Breadth first, so that what lies near the top is always seen.
    for (size_t next = 0; next < std::min(paths.size(), most_entries); ++next) {
        const std::string path = paths[next];
        const Entry entry = tree.inspect(path);
        if (!entry.is_folder()) {
            if (entry.exists()) visit(path);
        } else if (is_too_deep(path)) {
            is_complete = false;
        } else if (enters(path)) {
            const bool is_gits_hooks = tree.inspect(relative::join(path, "pre-rebase.sample")).exists();
            for (const std::string& name : tree.list(path).value_or(std::vector<std::string>())) {
                if (!name.ends_with(".sample") || !is_gits_hooks) paths.push_back(relative::join(path, name));
            }
        }
    }
    return is_complete && paths.size() <= most_entries;
}

Fd file_in_memory(std::string_view bytes) {
    Fd file(check(memfd_create("held", MFD_CLOEXEC), "hold a file in memory"));
    if (!try_write_all(file.get(), bytes)) throw SystemError("hold a file in memory", errno);
    return file;
}

}  // namespace agentbox::quarantine
