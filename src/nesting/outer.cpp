#include "nesting/outer.hpp"

#include <array>
#include <cstdlib>

#include "core/base/argv.hpp"
#include "core/base/error.hpp"
#include "host/host_command.hpp"

namespace agentbox::nesting {
namespace {

/// The client's variables never stay in our own environment, where they could tell a library to load code.
Host probe_as_client(const Request& request) {
    std::vector<char*> variables = to_pointers(request.environment);
    char** const ours = std::exchange(environ, variables.data());
    Host host = probe_host();
    environ = ours;
    for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"})  // the terminal's encoding
        setenv(name, host.variable(name).c_str(), 1);
    host.is_nested = true;
    host.executable = real_path(Path(inside::own) / "bin/agentbox");
    return host;
}

}  // namespace

Outer::Outer(Fd reports, const Ceiling& ceiling, const Request& request)
    : reports_(std::move(reports)), ceiling_(ceiling), host_(probe_as_client(request)) {
    // An agent may well start its tools with an empty environment.
    if (!ceiling.proxy.empty()) host_.environment.emplace("ALL_PROXY", ceiling.proxy);
    admission_ = ask(Starting::of(request.arguments));
    instance = this;
}

void Outer::narrow(Policy& policy) const {
    if (admission_.refusal) throw Error(*admission_.refusal);
    ceiling_.narrow(policy);
    Limit<Bytes>& disk = policy.limits.disk;
    if (admission_.disk_left && (!disk || disk->count > admission_.disk_left->count))
        disk = admission_.disk_left;
    // The outer gate may open TLS, and its certificate then comes through ours. Logins are refused above.
    NetworkPolicy& network = policy.network;
    const Path outer_roots = Path(inside::own) / "ca-certificates.pem";
    const bool has_way_out = network.mode == NetworkMode::any_public || !network.allow.empty() ||
                             !network.credentials.empty() || !network.host_ports.empty();
    if (has_way_out && host_.files->info(outer_roots).kind == FileKind::file)
        network.ca_files.push_back(outer_roots.str());
}

void Outer::report_end(const Result& result) const {
    if (admission_.refusal) return;
    Ended ended{admission_.run, true,         result.reason, result.exit_code,
                result.signal,  result.error, result.usage};
    if (ended.error) ended.error = start_of(*ended.error);
    if (ceiling_.is_traced) {
        for (const Execution& program : result.programs.entries) ended.programs.add({program});
        for (const FileAccess& file : result.files.entries) ended.files.add({file});
        ended.programs.omitted += result.programs.omitted;
        ended.files.omitted += result.files.omitted;
    }
    tell(ended);
}

Admission Outer::ask(const Starting& run) {
    tell(run);
    const auto received = reports_.wait_and_receive();
    if (!received) fail("the outer sandbox's supervisor has hung up");
    return std::get<Admission>(received->message);
}

void Outer::tell(const Message& report, const std::vector<int>& descriptors) const {
    // What the outer supervisor has not heard of must not go on.
    if (!reports_.send(report, descriptors)) _exit(exit_code::killed);
}

void Outer::prepare(const Plan& plan) {
    ceiling_.verify(plan, *host_.files);
}

void Outer::attach(Handles& handles, Controls& /*controls*/) {
    if (!handles.scratch) return;  // without mounts, it writes to the outer sandbox's
    std::vector<int> descriptors = numbers_of(handles.ipc_tables);
    descriptors.insert(descriptors.begin(), handles.scratch.get());
    tell(Standing{admission_.run}, descriptors);
}

}  // namespace agentbox::nesting
