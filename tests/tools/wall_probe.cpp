// Says which walls stand around it, as lines of NAME=VALUE.
//
//   wall_probe [read:FILE | write:FILE | connect:LOOPBACK_PORT]...
//
// Each attempt prints itself with "=open" or "=closed".

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <mntent.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

namespace {

void print_lines(const char* path, std::initializer_list<std::string_view> starts) {
    FILE* file = fopen(path, "re");
    for (std::array<char, 256> line{}; file != nullptr && fgets(line.data(), line.size(), file) != nullptr;) {
        for (const std::string_view start : starts) {
            if (std::string_view(line.data()).starts_with(start))
                printf("%s%s=%s", path, start.data(), line.data() + start.size());
        }
    }
    if (file != nullptr) fclose(file);
}

void print_identity() {
    print_lines("/proc/self/status", {"Uid", "Gid", "Groups", "CapPrm", "CapEff", "CapBnd", "CapAmb",
                                      "NoNewPrivs", "Seccomp:", "Seccomp_filters", "SigBlk"});
    print_lines("/proc/self/uid_map", {""});
    for (const char* kind : {"user", "mnt", "net", "pid", "ipc", "uts", "cgroup"}) {
        std::array<char, 64> path{};
        std::array<char, 64> name{};
        snprintf(path.data(), path.size(), "/proc/self/ns/%s", kind);
        if (readlink(path.data(), name.data(), name.size() - 1) > 0)
            printf("namespace %s=%s\n", kind, name.data());
    }
    printf("own session=%d\n", static_cast<int>(getsid(0) == getppid()));
    printf("variable=%s\n", getenv("PROBE_SECRET") != nullptr ? "open" : "closed");
}

void print_limits() {
    for (const int resource : {RLIMIT_CORE, RLIMIT_NPROC, RLIMIT_NOFILE, RLIMIT_FSIZE}) {
        rlimit limit{};
        getrlimit(resource, &limit);
        printf("rlimit %d=%lu\n", resource, limit.rlim_max);
    }
    cpu_set_t cpus{};
    sched_getaffinity(0, sizeof cpus, &cpus);
    printf("cpus=%d\n", CPU_COUNT(&cpus));
}

void print_mounts() {
    FILE* table = setmntent("/proc/self/mounts", "re");
    while (const mntent* mount = table != nullptr ? getmntent(table) : nullptr) {
        for (const char* flag : {"ro", "nosuid", "nodev"}) {
            if (hasmntopt(mount, flag) == nullptr) printf("%s lacks %s=open\n", mount->mnt_dir, flag);
        }
    }
    if (table != nullptr) endmntent(table);
}

/// A process can be under 16 Landlock rulesets, so the number that still fit tells how many it is under.
int count_landlock_rulesets() {
    constexpr int most = 16;
    const landlock_ruleset_attr harmless{LANDLOCK_ACCESS_FS_MAKE_BLOCK};
    const long ruleset = syscall(SYS_landlock_create_ruleset, &harmless, sizeof harmless, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int added = 0;
    while (added < most && syscall(SYS_landlock_restrict_self, ruleset, 0) == 0) ++added;
    return added == 0 ? 0 : most - added;
}

/// A mask can be read too, so only the content tells whether the real file was reached.
bool holds_canary(const char* path) {
    std::array<char, 256> text{};
    return read(open(path, O_RDONLY), text.data(), text.size() - 1) > 0 &&
           std::string_view(text.data()).find("canary") != std::string_view::npos;
}

bool succeeds(std::string_view attempt) {
    const char* target = attempt.substr(attempt.find(':') + 1).data();
    if (attempt.starts_with("read:")) return holds_canary(target);
    if (attempt.starts_with("write:")) return write(open(target, O_WRONLY | O_APPEND), "x", 1) == 1;
    const sockaddr_in server{
        AF_INET, htons(static_cast<uint16_t>(strtol(target, nullptr, 10))), {htonl(INADDR_LOOPBACK)}};
    return connect(socket(AF_INET, SOCK_STREAM, 0), reinterpret_cast<const sockaddr*>(&server),
                   sizeof server) == 0;
}

}  // namespace

int main(int argc, char** argv) {
    for (int descriptor = STDERR_FILENO + 1; descriptor < 128; ++descriptor) {
        if (fcntl(descriptor, F_GETFD) >= 0) printf("descriptor %d=open\n", descriptor);
    }
    print_identity();
    print_limits();
    print_mounts();
    for (const char* attempt : std::span(argv + 1, argc - 1))
        printf("%s=%s\n", attempt, succeeds(attempt) ? "open" : "closed");
    printf("landlock=%d\n", count_landlock_rulesets());
}
