#include "backends/backends.hpp"
#include "explain/why.hpp"
#include "gate/supervisor/network.hpp"
#include "plan/resolve.hpp"
#include "sys/text.hpp"
#include "trace/advisor.hpp"
#include "trace/file_reach.hpp"

namespace agentbox {
namespace {

class PathQuestion {
public:
    PathQuestion(const Policy& policy, const Host& host, const std::string& written)
        : policy_(policy),
          host_(host),
          additions_(rehearse_additions(policy, host)),
          plan_(make_plan(policy, host, "why", additions_)),
          files_(plan_, *host.files) {
        const Path here = host.current_folder.value_or(Path());
        named_ = host.expand(written, here);
        file_ = resolve(*host.files, written.starts_with('~') ? named_.str() : written, here);
        // Dropping ".." as text is wrong behind a symlink.
        if (resolve(*host.files, named_.str()).path != file_.path) named_ = file_.path;
        answer_.target = named_.str();
    }

    Explanation answer() && {
        if (!file_.exists()) {
            deny(file_.closed_folder ? fmt::format("{} is closed to you", *file_.closed_folder)
                                     : std::string("the host has no such file"),
                 "the host's files");
            return answer_;
        }
        // Its own name first. A later place that gets further explains more.
        std::vector<Path> places{named_, file_.path};
        for (Path& place : files_.places_of(file_.path)) places.push_back(std::move(place));
        Reach best = Reach::absent;
        Path best_place = named_;
        for (const Path& place : places) {
            const Reach found = reach(plan_, host_, place.str(), file_.path, Use::read);
            if (found > best) std::tie(best, best_place) = std::tie(found, place);
        }
        if (best == Reach::reached && file_.info.kind != FileKind::socket) {
            explain_success(best_place);
        } else {
            explain_failure(best, resolve(files_, best_place.str()).path);
        }
        return answer_;
    }

private:
    void deny(std::string reason, std::string rule) {
        answer_.reason = std::move(reason);
        answer_.rule = std::move(rule);
        answer_.layer = built_in_origin;
    }

    void cite(const std::string& key, std::string_view value) {
        answer_.rule = fmt::format("{} = {}", key, value);
        answer_.layer = origin_of(policy_, key);
    }

    /// `reason` is a mount's or a Landlock rule's, and `real` the host's file that it shows.
    void cite_reason(const std::string& reason, const Path& real) {
        const FilesystemPolicy& filesystem = policy_.filesystem;
        answer_.rule = reason.empty() ? "what every sandbox has" : reason;
        answer_.layer = built_in_origin;
        if (reason.starts_with("the workspace")) cite("workspace.mode", name_of(policy_.workspace.mode));
        if (reason == "a toolchain on PATH") cite("filesystem.toolchains", "true");
        if (reason == "a dependency cache") cite("filesystem.caches", "true");
        if (reason.starts_with("--home")) cite("filesystem.home", filesystem.home);
        for (const auto& [key, value] : {std::pair("filesystem.rootfs", filesystem.rootfs),
                                         std::pair("filesystem.image", filesystem.image)}) {
            if (!value.empty() && (reason.starts_with("--rootfs") || reason.starts_with("--image")))
                cite(key, value);
        }
        std::optional<Path> deepest;
        for (const auto& [key, grants] : {std::pair("filesystem.read", &filesystem.read),
                                          std::pair("filesystem.write", &filesystem.write),
                                          std::pair("filesystem.devices", &filesystem.devices)}) {
            for (const Grant& grant : *grants) {
                const Path written = host_.expand(grant.path, plan_.workspace.host_path);
                const Path source = resolve(*host_.files, written.str()).path;
                if (grant.origin != reason || !source.contains(real) ||
                    (deepest && !deepest->contains(source)))
                    continue;
                deepest = source;
                answer_.rule = fmt::format("{} = {}{}{}", key, grant.path,
                                           grant.destination.empty() ? "" : ":", grant.destination);
                answer_.layer = grant.origin;
            }
        }
    }

    void explain_success(const Path& inside) {
        const Path real = resolve(files_, inside.str()).path;
        const Mount* mount = files_.place_of(real).mount;
        const PathRule* rule = files_.rule_for(real, Use::read, file_.is_folder());
        cite_reason(mount != nullptr ? mount->reason : rule != nullptr ? rule->reason : "", file_.path);
        answer_.is_allowed = true;
        answer_.inside = inside;
        answer_.reason = inside == named_ ? "it can be read" : fmt::format("it can be read at {}", inside);
        if (mount == nullptr && rule != nullptr && rule->kind == PathRule::Kind::list) {
            answer_.reason = "its names can be listed, but not all that it holds can be read";
        } else if (files_.allows(real, Use::write)) {
            const bool reaches_host =
                mount == nullptr || mount->kind == MountKind::bind || mount->kind == MountKind::device;
            answer_.reason += reaches_host ? ", and is not kept from being written" : "; writes go to a copy";
        }
    }

    void explain_failure(Reach best, const Path& inside) {
        const Place place = files_.place_of(inside);
        const bool is_in_workspace = plan_.workspace.host_path.contains(file_.path);
        if (file_.info.kind == FileKind::socket) {
            deny("it is a socket, which can only be connected to", "the host's files");
        } else if (best == Reach::not_permitted) {
            deny(plan_.identity.outside.uid != host_.caller.uid
                     ? "its permissions, or a folder's, deny it to the unprivileged user that the command "
                       "runs as"
                     : "its permissions, or a folder's, deny it to a user without capabilities",
                 "file permissions");
        } else if (best == Reach::masked) {
            deny("it is masked, because it may hold credentials", "masks");
        } else if (best == Reach::another_file ||
                   (place.mount != nullptr && place.mount->kind == MountKind::proc)) {
            deny(place.host_path ? fmt::format("inside, that path shows {}", *place.host_path)
                                 : std::string("the sandbox has one of its own at that path"),
                 "what every sandbox has");
            if (place.host_path) cite_reason(place.mount->reason, *place.host_path);
        } else if (is_in_workspace && plan_.workspace.mode == WorkspaceMode::empty &&
                   policy_.workspace.mode == WorkspaceMode::empty) {
            answer_.reason = "the workspace is empty";
            cite("workspace.mode", "empty");
        } else {
            deny(best == Reach::walled_off && plan_.abilities.has_namespaces
                     ? "devices work only where they are granted"
                     : "no rule shows it",
                 "only what is granted is shown");
        }
        add_advice(best);
    }

    void add_advice(Reach best) {
        const Advisor advisor(policy_, host_, additions_);
        Advice advice = advisor.for_file(named_, named_, Use::read);
        if (!advice.remedy.starts_with("--") && advice.caution.empty() && plan_.abilities.has_namespaces) {
            Advice elsewhere = advisor.for_file(file_.path, Path("/mnt") / file_.path.name(), Use::read);
            if (elsewhere.remedy.starts_with("--")) advice = std::move(elsewhere);
        }
        answer_.hint = advice.remedy;
        if (advice.caution.empty()) return;
        if (advice.rule.empty() || best == Reach::not_permitted || best == Reach::another_file) {
            answer_.reason += fmt::format(", and {}", advice.caution);
            return;
        }
        answer_.reason = std::move(advice.caution);
        answer_.rule = std::move(advice.rule);
        answer_.layer = std::move(advice.layer);
    }

    const Policy& policy_;
    const Host& host_;
    const PlanAdditions additions_;
    const Plan plan_;
    const InsideFiles files_;
    Path named_;
    Resolved file_;
    Explanation answer_;
};

}  // namespace

PlanAdditions rehearse_additions(const Policy& policy, const Host& host) {
    Policy unpublished = policy;
    unpublished.network.published.clear();
    PlanAdditions additions;
    if (needs_gate(unpublished, backend_for(unpublished).abilities()))
        const gate::Configuration configuration(unpublished, host, additions);
    return additions;
}

Explanation why_path(const Policy& policy, const Host& host, const std::string& written) {
    Policy lenient = policy;
    lenient.strict = false;  // whether a cgroup can be had shows only by making one
    return PathQuestion(lenient, host, written).answer();
}

}  // namespace agentbox
