#pragma once

#include <map>

#include "findings/detectors.hpp"
#include "gate/shared/messages.hpp"
#include "lifecycle/observer.hpp"

namespace agentbox {

/// Shows the detectors what the monitor and the gate have seen, and acts on what they find.
class Findings final : public Observer {
public:
    explicit Findings(const Policy& policy) : policy_(policy), mining_(policy.limits.cpus) {}

    void see(const gate::Event& event);

    void attach(Handles& /*handles*/, Controls& controls) override { controls_ = &controls; }
    void watch(Poller& poller) override;
    void report(Result& result) override;
    void finish(Result& result) override { report(result); }

private:
    void judge();

    const Policy& policy_;
    Controls* controls_ = nullptr;
    audit::MiningDetector mining_;
    audit::ScanDetector scan_;
    audit::SmugglingDetector smuggling_;
    std::map<std::string_view, std::string> found_;  ///< by kind, since the last report
    bool has_seen_storm_ = false;
    bool must_end_run_ = false;
};

}  // namespace agentbox
