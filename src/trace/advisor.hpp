#pragma once

#include "plan/inside_files.hpp"
#include "plan/sensitive.hpp"
#include "policy/flag_text.hpp"
#include "trace/kept_keys.hpp"

namespace agentbox {

/// What it would take to lift one denial.
struct Advice {
    std::string caution;  ///< why this is withheld on purpose; empty where it was only never granted
    std::string rule;     ///< this and the next go with `caution`
    std::string layer;
    std::string remedy;  ///< flags to paste, or prose; may be empty

    /// For a denial. It is bare flags only if there is nothing to think twice about.
    std::string hint() const;
};

/// Finds the flag that lifts a denial by planning again with it, so that it names none that does not work.
/// The arguments outlive it.
class Advisor {
public:
    Advisor(const Policy& policy, const Host& host, const PlanAdditions& additions);

    /// What would make `inside` lead to the file that the host knows as `host_name`.
    Advice for_file(const Path& host_name, const Path& inside, Use use) const;
    /// What would let `program`, a real path inside, be executed. `name` is what it was called.
    Advice for_program(const Path& program, std::string_view name) const;

private:
    std::optional<Advice> find_firm_refusal(const Path& real) const;
    Advice find_caution(const Path& name, const Path& real) const;
    /// The first choice whose plan passes `works`; or else why the last could not be planned.
    std::string choose(const std::vector<std::vector<FlagUse>>& choices,
                       const std::function<bool(const Plan&)>& works) const;

    const Policy& policy_;
    const Host& host_;
    const PlanAdditions& additions_;
    SensitivePaths sensitive_;
    KeptKeys kept_keys_;
    Path workspace_;
    Policy quick_;  ///< without the hide patterns, which may walk a large tree at each plan
    std::vector<std::pair<Path, std::string>> hidden_;  ///< what they match, each with its pattern
};

}  // namespace agentbox
