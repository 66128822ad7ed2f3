// The gate's process. It confines itself before it is given a listener or a secret.
//
//            HTTP proxy, SOCKS5 (proxy) --+
//   server   by name (dns/) --------------+--> tunnel --> io/relay ---------------------+
//                                         |      |  TLS opened, or plain HTTP           +--> dialer
//                                         +--> http/requests --> http/exchange ---------+
//
// login/ answers for a login's token endpoint and callback port.
// policy/net_decision.hpp makes every decision. All of it runs on one thread.

#include "gate/confined/main.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "core/base/files.hpp"
#include "core/framing.hpp"
#include "gate/confined/confinement.hpp"
#include "gate/confined/server.hpp"

namespace agentbox::gate {

void run_if_gate(const std::vector<std::string>& arguments) {
    constexpr size_t largest_message = size_t{64} << 20;
    if (arguments.size() != 1 || arguments[0] != process_name) return;
    Channel channel(Fd(channel_descriptor), largest_message);
    try {
        // If the supervisor has died already, the end of the channel shows it.
        check(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie it to the supervisor");
        prctl(PR_SET_NAME, process_name);
        rlimit descriptors{};
        getrlimit(RLIMIT_NOFILE, &descriptors);
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);

        auto setup = std::get<Setup>(std::get<ToGate>(channel.wait_and_receive().value().message));
        confine_gate(setup.landlock_abi);
        Server(std::move(setup), channel).run();
    } catch (const std::exception& error) {
        const Warning warning{fmt::format("the gate cannot start: {}", error.what())};
        try_write_all(channel_descriptor, framed(encode(warning)));
    }
    _exit(EXIT_FAILURE);
}

}  // namespace agentbox::gate
