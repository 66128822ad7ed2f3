#include "trace/advisor.hpp"

#include "backends/backends.hpp"
#include "core/base/error.hpp"
#include "plan/resolve.hpp"
#include "sys/text.hpp"
#include "trace/file_reach.hpp"

namespace agentbox {
namespace {

std::string to_line(const std::vector<FlagUse>& flags) {
    std::vector<std::string> words;
    words.reserve(flags.size());
    for (const FlagUse& flag : flags) words.push_back(flag.str());
    return fmt::format("{}", fmt::join(words, " "));
}

}  // namespace

std::string Advice::hint() const {
    if (caution.empty() || remedy.empty()) return caution + remedy;
    return fmt::format("{}; {}{}", caution, remedy.starts_with("--") ? "if you mean it, add " : "", remedy);
}

Advisor::Advisor(const Policy& policy, const Host& host, const PlanAdditions& additions)
    : policy_(policy),
      host_(host),
      additions_(additions),
      sensitive_(host),
      kept_keys_(host),
      quick_(policy) {
    const Path here = host.current_folder.value_or(Path());
    workspace_ = resolve(*host.files, host.expand(policy.workspace.path, here).str()).path;
    quick_.strict = false;
    quick_.filesystem.hide.clear();
    const Path alias(inside::workspace);
    for (const std::string& written : policy.filesystem.hide) {
        Path pattern = host.expand(written, workspace_);
        if (alias.contains(pattern) && !alias.contains(workspace_))
            pattern = pattern.rebased(alias, workspace_);
        const Path& base = workspace_.contains(pattern) ? workspace_ : host.home;
        for (const Path& match : expand_glob(*host.files, pattern, base)) {
            const Path real = resolve(*host.files, match.str()).path;
            if (!real.contains(workspace_)) hidden_.emplace_back(real, written);
        }
    }
}

std::optional<Advice> Advisor::find_firm_refusal(const Path& real) const {
    if (sensitive_.is_own_state(real))
        return Advice{"it is agentbox's own state, which no sandbox may reach", "own state", built_in_origin};
    for (const auto& [match, pattern] : hidden_) {
        if (!match.contains(real)) continue;
        return Advice{"it is masked by a hide pattern", fmt::format("filesystem.hide = {}", pattern),
                      origin_of(policy_, "filesystem.hide", pattern),
                      fmt::format("remove {}", FlagUse{"--hide", pattern}.str())};
    }
    if (contains(additions_.secret_files, real)) {
        return Advice{"it holds a credential, which the sandbox may use but not read", "credentials",
                      origin_of(policy_, "credentials")};
    }
    return std::nullopt;
}

Advice Advisor::find_caution(const Path& name, const Path& real) const {
    auto objection = sensitive_.objection(real);
    if (const auto store = sensitive_.key_store_within(real); store && !objection)
        objection = fmt::format("holds the key store {}", *store);
    if (objection) {
        const std::string key = "filesystem.allow_sensitive";
        return {fmt::format("{} {}", real, *objection),
                fmt::format("{} = {}", key, policy_.filesystem.allow_sensitive), origin_of(policy_, key)};
    }
    if (const auto keys = kept_keys_.objection(name)) return {fmt::format("{} {}", name, *keys)};
    const bool has_secret_name = is_secret_file_name(name.name()) || is_secret_file_name(real.name());
    if (!has_secret_name || host_.files->info(real).kind == FileKind::directory) return {};
    const std::string key = "filesystem.mask_secrets";
    if (real.parent() == workspace_ && policy_.filesystem.mask_secrets)
        return {"it is masked as a secret file", key + " = true", origin_of(policy_, key)};
    return {"a file of this name usually holds secrets"};
}

std::string Advisor::choose(const std::vector<std::vector<FlagUse>>& choices,
                            const std::function<bool(const Plan&)>& works) const {
    std::string objection;
    for (const std::vector<FlagUse>& flags : choices) {
        try {
            if (works(make_plan(with_flags(quick_, flags), host_, "advice", additions_)))
                return to_line(flags);
        } catch (const Error& error) {
            objection = error.what();
        }
    }
    return fmt::format("no flag alone grants it{}{}", objection.empty() ? "" : ": ", objection);
}

Advice Advisor::for_file(const Path& host_name, const Path& inside, Use use) const {
    const Resolved file = resolve(*host_.files, host_name.str());
    if (auto refusal = find_firm_refusal(file.path)) return std::move(*refusal);
    Advice advice = find_caution(host_name, file.path);
    const bool is_sensitive = sensitive_.objection(file.path) || sensitive_.key_store_within(file.path);

    std::vector<std::vector<FlagUse>> choices;
    const auto offer = [&](const std::string& flag, const std::string& argument) {
        choices.push_back({{flag, argument}});
        if (is_sensitive && !policy_.filesystem.allow_sensitive)
            choices.back().push_back({"--allow-sensitive"});
    };
    if (file.info.kind == FileKind::socket) {
        offer("--socket", file.path.str());
        advice.remedy = to_line(choices.front());  // the gate's doing, which no plan of ours would show
        return advice;
    }
    if (file.info.kind == FileKind::other) offer("--device", file.path.str());
    const std::string flag = use == Use::write ? "--rw" : "--ro";
    const bool has_mounts = backend_for(policy_).abilities().has_namespaces;
    // An overlay gives the command its write, and still spares the host.
    if (use == Use::write && has_mounts && workspace_.contains(file.path) &&
        policy_.workspace.mode == WorkspaceMode::read_only) {
        offer("--workspace-mode", "cow");
    }
    offer(flag, host_name.str());
    if (file.path != host_name) offer(flag, file.path.str());
    if (has_mounts) offer(flag, fmt::format("{}:{}", file.path, inside));
    if (workspace_.contains(file.path)) offer("--workspace-mode", use == Use::write ? "rw" : "ro");

    advice.remedy = choose(choices, [&](const Plan& plan) {
        // Without mounts, HOME is named after the run.
        const Path name = plan.host_scratch ? file.path : inside;
        return reach(plan, host_, name.str(), file.path, use) == Reach::reached;
    });
    return advice;
}

Advice Advisor::for_program(const Path& program, std::string_view name) const {
    const std::string flag = "--allow-command";
    const auto runs_it = [&](const Plan& plan) {
        return contains(plan.commands.programs, InsideFiles(plan, *host_.files).place_of(program).path);
    };
    Advice advice{.remedy = choose({{{flag, std::string(name)}}}, runs_it)};
    if (!advice.remedy.starts_with("--")) advice.remedy = choose({{{flag, program.str()}}}, runs_it);
    return advice;
}

}  // namespace agentbox
