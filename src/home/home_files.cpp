// An agent edits its copy of a file, so the copy is replaced only when the user's own file has changed. A
// record beside the HOME, out of the sandbox's reach, says what was last put there. The HOME is hostile:
// nothing in it is parsed, and no symlink in it is followed.

#include "home/home_files.hpp"

#include <boost/json.hpp>

#include "core/base/error.hpp"
#include "plan/agent.hpp"
#include "plan/lasting_home.hpp"
#include "quarantine/version.hpp"
#include "sys/sha256.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;
using quarantine::Version;

constexpr int record_version = 1;
constexpr mode_t private_file = 0600;
constexpr std::string_view link_mark = "link";

/// Each path below the HOME, with the SHA-256 of its text or with `link_mark`.
using Record = std::map<std::string, std::string>;

Record read_record(const Path& path) {
    json::error_code error;
    const json::value stored = json::parse(read_file(AT_FDCWD, path.str()).value_or(""), error);
    const json::object* top = stored.if_object();
    if (top == nullptr || !top->contains("version") || !top->contains("entries")) return {};
    if (top->at("version") != record_version) fail("{} is of a later format; upgrade agentbox", path);
    const auto record = json::try_value_to<Record>(top->at("entries"));
    return record ? *record : Record();
}

void put(const Path& path, const Version& version) {
    quarantine::put_version(quarantine::host_tree(), quarantine::in_host_tree(path), version);
}

/// What the agent changed in the old copy is kept beside the new one.
void update(const Path& path, const std::string& text, const std::string& last_hash) {
    const Version now = quarantine::read_version(path);
    if (now.exists() && last_hash == sha256(text)) return;
    if (now.bytes && *now.bytes != text && sha256(*now.bytes) != last_hash)
        put(Path(path.str() + ".replaced"), Version::of_text(*now.bytes, private_file));
    put(path, Version::of_text(text, private_file));
}

/// The user's own is gone. Whatever the agent has put in its place stays.
void withdraw(const Path& path, const std::string& last) {
    const Version now = quarantine::read_version(path);
    if (last == link_mark ? now.entry.is_symlink() : now.bytes && sha256(*now.bytes) == last) put(path, {});
}

class HomeFiles final : public Observer {
public:
    HomeFiles(const Policy& policy, const Host& host) : policy_(policy), host_(host) {}

    void prepare(const Plan& plan) override {
        const Path home = lasting_home(policy_, host_);
        const Path record_file = home.parent() / fmt::format(".{}.json", home.name());
        const Record last = read_record(record_file);
        Record next;
        for (const Mount& mount : plan.mounts) {
            if (mount.kind == MountKind::symlink && Path(shown_from_home).contains(Path(mount.content)))
                next[std::string(mount.target.below(Path(inside::home)))] = link_mark;
        }
        if (!plan.home_files.empty() || !next.empty()) make_private_directories(home);
        for (const auto& [path, text] : plan.home_files) {
            const std::string name(path.below(home));
            try {
                update(path, text, last.contains(name) ? last.at(name) : "");
            } catch (const Error& error) {
                fail("{}; remove what stands in the way in {}", error.what(), home);
            }
            next[name] = sha256(text);
        }
        for (const auto& [name, what] : last) {
            if (!next.contains(name)) withdraw(home / name, what);
        }
        if (next == last) return;
        const json::object stored{{"version", record_version}, {"entries", json::value_from(next)}};
        put(record_file, Version::of_text(json::serialize(stored) + '\n', private_file));
    }

private:
    const Policy& policy_;
    const Host& host_;
};

}  // namespace

std::unique_ptr<Observer> make_home_files(const Policy& policy, const Host& host) {
    if (policy.filesystem.home.empty()) return nullptr;
    return std::make_unique<HomeFiles>(policy, host);
}

}  // namespace agentbox
