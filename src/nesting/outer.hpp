#pragma once

#include "lifecycle/observer.hpp"
#include "nesting/protocol.hpp"

namespace agentbox::nesting {

/// The sandbox around a nested supervisor, as that supervisor knows it.
class Outer final : public Observer {
public:
    /// Null unless this process is a nested supervisor.
    static inline Outer* instance = nullptr;

    /// Has the run recorded. The arguments outlive this.
    Outer(Fd reports, const Ceiling& ceiling, const Request& request);

    /// With the client's variables.
    const Host& host() const { return host_; }
    /// Throws if the run was not admitted, or `policy` asks for more than the outer sandbox has.
    void narrow(Policy& policy) const;
    void report_end(const Result& result) const;

    // For the runs that are nested in ours, of which each outer supervisor hears too.
    Admission ask(const Starting& run);
    void tell(const Message& report, const std::vector<int>& descriptors = {}) const;

    void prepare(const Plan& plan) override;
    void attach(Handles& handles, Controls& controls) override;

private:
    Link reports_;
    const Ceiling& ceiling_;
    Admission admission_;
    Host host_;
};

}  // namespace agentbox::nesting
