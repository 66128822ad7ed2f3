#include "mcp/sandbox.hpp"

#include "backends/backends.hpp"
#include "core/base/error.hpp"
#include "plan/plan.hpp"
#include "policy/layers.hpp"
#include "service/control/client.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "workspace/store.hpp"

namespace agentbox::mcp {
namespace {

constexpr size_t most_created = 16;

bool is_discard_chosen(const Policy& policy) {
    const auto origin = policy.origins.find("workspace.on_exit");
    return origin != policy.origins.end() && !any_of(builtin_profiles(), [&](const BuiltinProfile& profile) {
               return origin->second.starts_with(fmt::format("{}:", profile.name));
           });
}

/// By its path, since PATH may lead to another agentbox first.
std::string find_own_program(const Policy& policy, const Host& host) {
    const bool has_mounts = backend_for(policy).abilities().has_namespaces;
    return (has_mounts ? Path(inside::own) / "bin/agentbox" : host.executable.value_or(Path())).str();
}

std::vector<Policy> policies_from(Policy main, const std::string& own_program) {
    if (!main.commands.allow.empty()) main.commands.allow.push_back({own_program, "the file tools"});
    // A model decides when these end, and no tool may change the host's files.
    Policy created = main;
    created.changes.exports.clear();
    if (created.changes.on_exit == OnExit::apply) created.changes.on_exit = OnExit::keep;
    // The client decides when it is over, and may be silent for a night.
    if (!main.origins.contains("limits.lifetime")) main.service.lifetime.reset();
    if (!main.origins.contains("limits.idle")) main.service.idle.reset();
    return {std::move(main), std::move(created)};
}

std::string instructions_for(const Policy& policy, OnExit fate, bool has_main) {
    const WorkspaceMode mode = policy.workspace.mode;
    const std::string_view writes =
        mode == WorkspaceMode::read_write  ? "Writes to the workspace change the user's own files."
        : mode == WorkspaceMode::read_only ? "The workspace is read-only."
        : fate == OnExit::apply            ? "Changes to the workspace reach the user when this server ends."
        : fate == OnExit::keep             ? "Changes to the workspace are kept for the user to review."
                                           : "Changes to the workspace are discarded when the sandbox ends.";
    return fmt::format(
        "{} {} Secret files are masked, and the network reaches only what the user has allowed. No tool can "
        "change these rules: pass a denial's hint on to the user.",
        has_main ? "The tools work in a sandbox that lasts as long as this server, unless you name one from "
                   "create_sandbox."
                 : "Begin with create_sandbox, and give its id to every other tool.",
        writes);
}

}  // namespace

OnExit ServedSandbox::fate_of_changes() const {
    // A client that dies looks like one that has finished, so only the user's own setting discards.
    const OnExit on_exit = policy_.changes.on_exit;
    return on_exit == OnExit::discard && started_.has_changes && !is_discard_chosen(policy_) ? OnExit::keep
                                                                                             : on_exit;
}

int ServedSandbox::ask_to_stop(bool is_cut_short) {
    const OnExit on_exit = policy_.changes.on_exit;
    if (is_cut_short && on_exit == OnExit::apply)
        notice("the session was cut short, so its changes are kept and not applied");
    const bool is_as_chosen = !is_cut_short && fate_of_changes() == on_exit;
    std::vector<PlacedSetting> settings;
    if (!is_as_chosen && started_.has_changes)
        settings.push_back({{"workspace.on_exit", std::string("keep")}, {"the end of the session"}});
    Result result;  // with it, a sandbox that has ended already is an error
    const int code = service::stop({service::Kind::sandbox, name_}, settings, &result);
    if (code == 0 && started_.has_changes && result.changes.entries.empty()) unchanged_run_ = result.id;
    return code;
}

void ServedSandbox::wait_for_end() {
    started_.lifeline.reset();
    pollfd ended{started_.supervisor.get(), POLLIN, 0};
    retry_on_eintr([&] { return poll(&ended, 1, -1); });
}

int ServedSandbox::stop(bool is_cut_short) {
    int code = exit_code::killed;
    try {
        code = ask_to_stop(is_cut_short);
    } catch (const Error& error) {
        // One that refuses to stop ends with the lifeline, and keeps what it can.
        const bool is_alive = service::find_sandbox(name_).has_value();
        if (is_alive) code = exit_code::undelivered;
        notice(fmt::format("{}; see `agentbox changes list`",
                           is_alive ? error.what() : "the sandbox had ended before the server"));
    }
    wait_for_end();
    return code;
}

int ServedSandbox::close() {
    const int code = ask_to_stop(false);
    wait_for_end();
    return code;
}

void ServedSandbox::forget_if_unchanged(const OwnFolders& own) const {
    if (unchanged_run_.empty() || fate_of_changes() == OnExit::discard) return;
    try {
        ChangeStore store(own);
        if (any_of(store.unfinished_runs(), [&](const RunSummary& run) { return run.id == unchanged_run_; }))
            return;
        store.discard(unchanged_run_);
        store.withdraw(unchanged_run_);  // the mark that a discard leaves
    } catch (const Error& error) {
        notice(error.what());
    }
}

Sandboxes::Sandboxes(const Policy& policy, const Host& host, bool has_main)
    : own_folders_(host.own),
      own_program_(find_own_program(policy, host)),
      policies_(policies_from(policy, own_program_)),
      starter_(policies_, host) {
    // Even if it is not needed: the user should hear of a mistake now, and not the model later.
    const std::shared_ptr<ServedSandbox> first = start(has_main ? main_one : created_one);
    instructions_ = instructions_for(policy, first->fate_of_changes(), has_main);
    if (has_main) {
        main_ = first;
    } else {
        first->stop(false);
        first->forget_if_unchanged(own_folders_);
    }
}

std::shared_ptr<ServedSandbox> Sandboxes::start(Kind kind) {
    const std::string name = fmt::format("mcp-{}", random_name(8));
    return std::make_shared<ServedSandbox>(name, policies_[kind], starter_.start(name, kind));
}

std::string Sandboxes::create() {
    constexpr size_t id_length = 26;
    const std::scoped_lock turn(creation_);
    if (has_stopped_) fail("the server is ending");
    {
        const std::scoped_lock lock(mutex_);
        std::erase_if(created_, [](const auto& entry) { return entry.second->has_ended(); });
        if (created_.size() >= most_created)
            fail("this server has {} sandboxes; end one with close_sandbox", most_created);
    }
    std::shared_ptr<ServedSandbox> sandbox = start(created_one);
    has_created_ = true;
    const std::scoped_lock lock(mutex_);
    return created_.emplace(random_name(id_length), std::move(sandbox)).first->first;
}

std::shared_ptr<ServedSandbox> Sandboxes::find(const std::string& id) {
    if (id.empty() && main_) return main_;
    const std::scoped_lock lock(mutex_);
    const auto found = created_.find(id);
    if (found == created_.end() || found->second->has_ended())
        fail("no sandbox has that id, or it has ended; get a new one from create_sandbox");
    return found->second;
}

void Sandboxes::close(const std::string& id) {
    const std::shared_ptr<ServedSandbox> sandbox = find(id);
    if (sandbox == main_) fail("only a sandbox from create_sandbox can be closed");
    const std::scoped_lock turn(creation_);
    if (sandbox->has_ended()) fail("that sandbox has ended already");
    if (sandbox->close() != 0)
        fail("the sandbox did not end in order; the user should run `agentbox changes list`");
}

int Sandboxes::stop(bool is_cut_short) {
    const std::scoped_lock lock(creation_, mutex_);
    has_stopped_ = true;
    int code = 0;
    for (const auto& [id, sandbox] : std::exchange(created_, {})) {
        if (!sandbox->has_ended()) code = std::max(code, sandbox->stop(is_cut_short));
    }
    if (!main_) return code;
    code = std::max(code, main_->stop(is_cut_short));
    // It ends last, and would hide the conversations that did the work.
    if (has_created_) main_->forget_if_unchanged(own_folders_);
    return code;
}

}  // namespace agentbox::mcp
