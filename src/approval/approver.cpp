#include "approval/approver.hpp"

#include <sys/signalfd.h>

#include <boost/json.hpp>
#include <csignal>

#include "approval/prompt.hpp"
#include "core/base/error.hpp"
#include "host/host_command.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr int question_version = 1;
constexpr std::string_view kind_names[] = {"host", "command", "file"};
constexpr std::string_view answer_names[] = {"no", "once", "run"};

/// approval.command, which reads the question as JSON and prints a word.
class CommandAsking final : public Asking {
public:
    CommandAsking(const HostShell& shell, const ApprovalPolicy& policy, const std::string& input)
        : timeout_(policy.timeout) {
        try {
            command_ = shell.start(policy.command, input);
        } catch (const Error& error) {
            give_up("error", error.what());
        }
    }

    void watch(Poller& poller) override {
        command_->watch(poller, [this] { on_end(); });
        if (!timeout_) return;
        poller.at(start_ + *timeout_, [this] {
            give_up("timeout",
                    fmt::format("gave no answer within the approval.timeout of {}", to_text(*timeout_)));
        });
    }

private:
    void on_end() {
        if (command_->failure()) return give_up("error", *command_->failure());
        const std::string word = lower_case(trim(command_->output()));
        if (word == "no") outcome = {Answer::no, "command"};
        if (word == "once" || word == "yes") outcome = {Answer::once, "command"};
        if (word == "run") outcome = {Answer::run, "command"};
        give_up("error", "printed none of once, run, yes and no");
    }

    void give_up(const char* cause, std::string_view text) {
        if (outcome) return;
        outcome = {Answer::no, cause};
        notice(fmt::format("approval.command {}, so the answer is no; try it yourself, from /", text));
    }

    const Clock::time_point start_ = Clock::now();
    Limit<Duration> timeout_;
    std::unique_ptr<HostCommand> command_;
};

/// Readable while one of them is blocked and pending. It is never read, so the signal stays for its owner.
Fd watch_for_ending_signals() {
    sigset_t ending;
    sigemptyset(&ending);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
        struct sigaction action {};
        if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&ending, number);
    }
    return Fd(signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK));
}

}  // namespace

std::string_view name_of(Question::Kind kind) {
    return kind_names[static_cast<size_t>(kind)];
}

std::string_view name_of(Answer answer) {
    return answer_names[static_cast<size_t>(answer)];
}

Approver::Approver(const ApprovalPolicy& policy, const Host& host, std::string id,
                   std::vector<Path> untrusted)
    : policy_(policy), host_(host), id_(std::move(id)), untrusted_(std::move(untrusted)) {}

std::unique_ptr<Asking> Approver::start(const Question& question) {
    if (uses_terminal()) return start_prompt(question, policy_.timeout, host_);
    const boost::json::object input{
        {"version", question_version},           {"id", id_},
        {"kind", name_of(question.kind)},        {"subject", valid_utf8(question.subject)},
        {"reason", valid_utf8(question.reason)}, {"hint", valid_utf8(question.hint)}};
    return std::make_unique<CommandAsking>(HostShell(host_, untrusted_), policy_,
                                           boost::json::serialize(input) + '\n');
}

Asking::Outcome Approver::wait_for(const Question& question, const std::function<void(Poller&)>& meanwhile) {
    const Fd signals = watch_for_ending_signals();
    const std::unique_ptr<Asking> asking = start(question);
    for (Poller poller; !asking->outcome; poller.wait()) {
        asking->watch(poller);
        poller.on_readable(signals.get(), [&] { asking->outcome = {Answer::no, "withdrawn"}; });
        if (meanwhile) meanwhile(poller);
    }
    return *asking->outcome;
}

Approver approver_for(const Policy& policy, const Host& host, const std::string& id) {
    const auto add = [](std::vector<Path>& folders, const Path& path) {
        folders.insert(folders.end(), {path, real_path(path).value_or(path)});
    };
    const Path workspace = host.expand(policy.workspace.path, host.current_folder.value_or(Path()));
    std::vector<Path> folders;
    for (const Grant& grant : policy.filesystem.write) add(folders, host.expand(grant.path, workspace));
    if (policy.workspace.mode == WorkspaceMode::read_write || policy.changes.on_exit == OnExit::apply)
        add(folders, workspace);
    if (const auto path = first_word_within(policy.approval.command, folders, host))
        fail("the sandbox could change {} before approval.command uses it on the host; move it", *path);
    if (!workspace.contains(host.home)) add(folders, workspace);
    return {policy.approval, host, id, std::move(folders)};
}

}  // namespace agentbox
