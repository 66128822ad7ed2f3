#include "backends/backends.hpp"

namespace agentbox {

// Each is defined in its folder's backend.cpp.
const Backend& process_backend();
const Backend& namespace_backend();
const Backend& gvisor_backend();
const Backend& qemu_backend();

namespace {

struct Row {
    Isolation isolation;
    const Backend& (*backend)();
};

constexpr Row backends[] = {
    {Isolation::process, process_backend},
    {Isolation::namespaces, namespace_backend},
    {Isolation::gvisor, gvisor_backend},
    {Isolation::microvm, qemu_backend},
};

}  // namespace

const Backend& backend_for(const Policy& policy) {
    return std::ranges::find(backends, policy.isolation, &Row::isolation)->backend();
}

Plan make_plan(const Policy& policy, const Host& host, const std::string& id,
               const PlanAdditions& additions) {
    return make_plan(backend_for(policy), policy, host, id, additions);
}

void run_if_init(const std::vector<std::string>& arguments) {
    const bool is_starter = arguments.size() == 5 && arguments[0] == init_starter_name;
    const bool is_guest = !arguments.empty() && arguments[0] == guest_init_path && getpid() == 1;
    if (!is_starter && !is_guest) return;
    // A guest's kernel puts the parameters that it does not know before the backend's name.
    for (auto word = arguments.begin(); word != arguments.end(); ++word) {
        for (const Row& row : backends) {
            const InitKind kind = row.backend().init_kind();
            if (*word != kind.name) continue;
            if (is_guest) return row.backend().run_guest_init({word + 1, arguments.end()});
            run_init_starter(kind, std::stoi(arguments[2]), std::stoi(arguments[3]), std::stoi(arguments[4]));
        }
    }
}

}  // namespace agentbox
