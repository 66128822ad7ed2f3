#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/spec.hpp"
#include "policy/agent.hpp"
#include "policy/changes.hpp"
#include "policy/guest.hpp"
#include "policy/monitoring.hpp"
#include "policy/nesting.hpp"
#include "policy/network.hpp"
#include "policy/origin.hpp"
#include "policy/packages.hpp"
#include "policy/service.hpp"
#include "policy/ssh.hpp"
#include "policy/units.hpp"

namespace agentbox {

enum class Isolation { process, namespaces, gvisor, microvm };
enum class WorkspaceMode { cow, copy, empty, read_only, read_write };

std::string_view name_of(Isolation isolation);
std::string_view name_of(WorkspaceMode mode);

/// An extra host path. Both paths are as written: they may start with "~" or be relative.
struct Grant {
    std::string path;
    std::string destination;  ///< empty: the same path as on the host
    std::string origin;
};

struct WorkspacePolicy {
    std::string path;  ///< empty: the current directory
    WorkspaceMode mode = WorkspaceMode::empty;
    std::string chdir;
    bool exec = false;
};

struct FilesystemPolicy {
    std::vector<Grant> read;
    std::vector<Grant> write;
    std::vector<std::string> hide;
    std::string home;
    bool mask_secrets = true;
    bool toolchains = false;
    bool caches = false;
    bool allow_sensitive = false;
    std::string rootfs;
    std::string image;
    std::vector<Grant> devices;
    bool gpu = false;
};

struct EnvironmentPolicy {
    std::vector<std::string> pass;
    std::map<std::string, std::string> set;
};

struct SyscallPolicy {
    std::vector<std::string> allow;
    std::vector<std::string> deny;
};

/// Everything that the caller asked for, with all layers merged. It knows nothing of the host.
struct Policy {
    std::string name;  ///< of the last profile applied
    std::vector<std::string>
        files;  ///< the profiles that were read, and others of the caller's to keep read-only
    Isolation isolation = Isolation::namespaces;
    bool strict = false;
    WorkspacePolicy workspace;
    ChangesPolicy changes;
    FilesystemPolicy filesystem;
    EnvironmentPolicy environment;
    NetworkPolicy network;
    Limits limits;
    SyscallPolicy syscalls;
    SecurityModulePolicy security;
    AuditPolicy audit;
    CommandPolicy commands;
    ApprovalPolicy approval;
    FindingsPolicy findings;
    MicrovmPolicy microvm;
    ServicePolicy service;
    SshPolicy ssh;
    PackagesPolicy packages;
    NestingPolicy nesting;
    AgentPolicy agent;
    bool is_named = false;                       ///< the sandbox lives on while the host's files change
    std::map<std::string, std::string> origins;  ///< where each key was last set
};

}  // namespace agentbox
