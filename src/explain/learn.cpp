#include "explain/learn.hpp"

#include <set>

#include "approval/approver.hpp"
#include "core/base/error.hpp"
#include "explain/trial.hpp"
#include "plan/resolve.hpp"
#include "supervisor/run.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t most_rounds = 16;
constexpr size_t most_questions = 48;
constexpr size_t lines_shown = 10;

Question question_of(const Proposal& proposal) {
    const FlagUse& flag = proposal.flag;
    const auto kind = flag.name == "--allow-command"                             ? Question::Kind::command
                      : flag.name == "--allow-net" || flag.name == "--host-port" ? Question::Kind::host
                                                                                 : Question::Kind::file;
    return {kind, flag.argument, proposal.reason, flag.str()};
}

class Learner {
public:
    Learner(const Policy& policy, const Host& host, const std::vector<std::string>& command)
        : policy_(policy),
          host_(host),
          command_(command),
          proposer_(host,
                    resolve(*host.files,
                            host.expand(policy.workspace.path, host.current_folder.value_or(Path())).str())
                        .path) {}

    Lesson learn() && {
        Trial trial = attempt(lesson_.grants);
        if (trial.refusal) throw Error(*trial.refusal);
        for (size_t round = 1; trial.exit_code != 0 && !trial.refusal; ++round) {
            notice(fmt::format("run {}: exit code {}, with {} denials", lesson_.runs, trial.exit_code,
                               trial.denials.size()));
            if (round == most_rounds || !ask_for(proposer_.propose(trial.denials))) break;
            trial = attempt(lesson_.grants);
        }
        lesson_.works = trial.exit_code == 0;
        if (lesson_.works) {
            notice(fmt::format("run {}: it works", lesson_.runs));
            drop_what_is_not_needed();
        } else {
            explain_failure(trial);
        }
        return std::move(lesson_);
    }

private:
    Policy policy_with(const std::vector<Proposal>& grants) const {
        std::vector<FlagUse> flags;
        flags.reserve(grants.size());
        for (const Proposal& grant : grants) flags.push_back(grant.flag);
        return with_flags(policy_, flags);
    }

    Trial attempt(const std::vector<Proposal>& grants) {
        ++lesson_.runs;
        Trial trial = run_trial(policy_with(grants), host_, command_);
        files_read_.insert(trial.files_read.begin(), trial.files_read.end());
        has_all_files_ &= trial.has_all_files;
        return trial;
    }

    /// Returns whether any was accepted.
    bool ask_for(const std::vector<Proposal>& proposals) {
        bool has_more = false;
        for (const Proposal& proposal : proposals) {
            if (!contains(asked_, proposal.flag) && asked_.size() < most_questions) {
                asked_.push_back(proposal.flag);
                const bool is_accepted = is_approved(proposal);
                notice(fmt::format("{} {}: {}", is_accepted ? "accepted" : "declined", proposal.flag.str(),
                                   proposal.reason));
                if (is_accepted) {
                    lesson_.grants.push_back({proposal.flag, proposal.reason});
                    has_more = true;
                    continue;
                }
            }
            has_more |= ask_for(proposal.narrower);
        }
        return has_more;
    }

    bool is_approved(const Proposal& proposal) const {
        // With the grants so far, under which a run may have rewritten approval.command.
        const Policy widest = policy_with(lesson_.grants);
        return approver_for(widest, host_, id_).ask(question_of(proposal)) != Answer::no;
    }

    bool was_needed_once(const Proposal& grant) const {
        const auto paths = GrantedPaths::of(grant.flag);
        if (!paths) return true;
        const bool is_covered = any_of(lesson_.grants, [&](const Proposal& other) {
            return other.flag != grant.flag && other.flag.name == grant.flag.name &&
                   GrantedPaths::of(other.flag)->covers(*paths);
        });
        const Path real = resolve(*host_.files, paths->source.str()).path;
        return !is_covered &&
               (grant.flag.name == "--rw" || !has_all_files_ || any_of(files_read_, [&](const Path& file) {
                    return real.contains(file) || paths->destination.contains(file);
                }));
    }

    void drop_what_is_not_needed() {
        // A build whose output lasts has nothing left to do, and would now succeed with anything taken away.
        const Policy widest = policy_with(lesson_.grants);
        const bool has_lasting_writes = widest.workspace.mode == WorkspaceMode::read_write ||
                                        !widest.filesystem.write.empty() || !widest.filesystem.home.empty();
        for (size_t index = 0; index < lesson_.grants.size();) {
            const Proposal& grant = lesson_.grants[index];
            std::vector<Proposal> fewer = lesson_.grants;
            fewer.erase(fewer.begin() + static_cast<long>(index));
            // With no grant at all, it failed at first.
            if (fewer.empty() || (has_lasting_writes && was_needed_once(grant)) ||
                attempt(fewer).exit_code != 0) {
                ++index;
                continue;
            }
            notice(fmt::format("run {}: it works without {}", lesson_.runs, grant.flag.str()));
            lesson_.grants = std::move(fewer);
        }
    }

    void explain_failure(const Trial& trial) const {
        const auto lines = split(trial.last_output, '\n');
        for (size_t i = lines.size() - std::min(lines.size(), lines_shown); i < lines.size(); ++i)
            notice(fmt::format("| {}", lines[i]));
        size_t told = 0;
        for (const Denial& denial : trial.denials) {
            if (!proposer_.can_lift(denial) && ++told <= lines_shown)
                notice(fmt::format("not proposed: {} {}; {}", denial.kind, denial.target, denial.hint));
        }
        notice(lesson_.runs >= most_rounds || asked_.size() >= most_questions
                   ? "the command still fails, and learning has reached its limit; go on with -p and this "
                     "profile"
                   : "the command still fails, and no further grant was accepted; answers come from the "
                     "terminal, "
                     "or from approval.command");
    }

    const Policy& policy_;
    const Host& host_;
    const std::vector<std::string>& command_;
    const std::string id_ = new_result().id;
    Proposer proposer_;
    Lesson lesson_;
    std::vector<FlagUse> asked_;
    std::set<Path> files_read_;
    bool has_all_files_ = true;
};

}  // namespace

Lesson learn_grants(const Policy& policy, const Host& host, const std::vector<std::string>& command) {
    return Learner(policy, host, command).learn();
}

}  // namespace agentbox
