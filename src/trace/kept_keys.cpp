#include "trace/kept_keys.hpp"

#include "plan/resolve.hpp"
#include "plan/sensitive.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// The folder that `real` lies in, if it has the place of a home: /root, one in /home, or one beside the
/// caller's.
std::optional<Path> home_around(const Path& real, const Host& host) {
    if (Path("/root").contains(real)) return Path("/root");
    for (Path up = real; !up.is_root(); up = up.parent()) {
        const Path above = up.parent();
        if (above == Path("/home") || (above == host.home.parent() && !above.is_root())) return up;
    }
    return std::nullopt;
}

}  // namespace

KeptKeys::KeptKeys(const Host& host) : host_(host) {
    const SensitivePaths sensitive(host);
    stores_ = sensitive.key_stores;
    for (const Path& store : stores_) {
        if (Path("/run").contains(store)) continue;  // a service's folder links to all sorts of things
        for (const DirEntry& entry : host.files->list(store)) {
            if (entry.kind != FileKind::symlink) continue;
            const Resolved found = resolve(*host.files, entry.name, store);
            if (found.exists() && found.info.kind != FileKind::other && !sensitive.covers_a_home(found.path))
                linked_.emplace_back(found.path, store / entry.name);
        }
    }
}

std::optional<std::string> KeptKeys::objection(const Path& path) const {
    const Resolved found = resolve(*host_.files, path.str());
    for (const Path& store : stores_) {
        if (any_of(found.links, [&](const Path& link) { return store.contains(link); }))
            return fmt::format("lies in the key store {}", store);
    }
    for (const auto& [real, name] : linked_) {
        if (real.contains(found.path) || found.path.contains(real))
            return fmt::format("gives access to {}", name);
    }
    const auto home = home_around(found.path, host_);
    if (!home) return std::nullopt;
    Host neighbour = host_;
    neighbour.home = *home;
    for (const Path& store : SensitivePaths(neighbour).key_stores) {
        if (store.contains(found.path) || found.path.contains(store))
            return fmt::format("gives access to the key store {}", store);
    }
    return std::nullopt;
}

}  // namespace agentbox
