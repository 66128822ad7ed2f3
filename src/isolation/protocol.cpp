#include "isolation/protocol.hpp"

#include <cstring>
#include <utility>

#include "sys/error.hpp"

namespace agentbox::protocol {
namespace {

// Both ends are the same binary, so values travel as they lie in memory, and lists behind their length.

template <typename Value>
concept Sequence = requires(Value value) {
    value.resize(0);
};

// The parts of a plan. Each is taken apart whole, so that adding a field and forgetting it here does not
// compile.

template <typename Part, typename Visitor>
requires requires(Part part, Visitor visit) {
    part.fields(visit);
}
void fields_of(Part& part, Visitor& visit) {
    part.fields(visit);
}

void fields_of(Mount& mount, auto& visit) {
    auto& [kind, target, source, content, access, is_folder, is_system, is_independent, make_target, optional,
           act_as, reason] = mount;
    visit(kind, target, source, content, access, is_folder, is_system, is_independent, make_target, optional,
          act_as);
}

void fields_of(PathRule& rule, auto& visit) {
    auto& [path, kind, access, optional, reason] = rule;
    visit(path, kind, access, optional);
}

void fields_of(Listener& listener, auto& visit) {
    auto& [kind, address, port] = listener;
    visit(kind, address, port);
}

void fields_of(Plan& plan, auto& visit) {
    // Init gets only what it acts on. Spawn carries the environment and the folder.
    auto& [id, isolation, identity, workspace, mounts, landlock, seccomp, security, limits, commands, guest,
           listeners, needs_socket_source, environment, start_folder, own_folders, host_scratch, writable,
           watched, degraded, notices] = plan;
    auto& [mode, host_path, inside_path, masked] = workspace;
    auto& [abi, deny_network, rules] = landlock;
    auto& [adjustments, guards] = seccomp;
    auto& [allow, deny] = adjustments;
    auto& [apparmor_profile, selinux_label] = security;
    auto& [wanted, by_cgroup, pids_by_rlimit, cpus, inodes] = limits;
    visit(isolation, identity, mode, host_path, inside_path, mounts, abi, deny_network, rules, allow, deny,
          guards, apparmor_profile, selinux_label, wanted, by_cgroup, pids_by_rlimit, cpus, inodes, commands,
          guest, listeners, host_scratch);
}

struct Writer {
    void operator()(auto&... values) { (put(values), ...); }

    void put(const std::string& text) {
        put(static_cast<uint32_t>(text.size()));
        bytes += text;
    }
    void put(const Path& path) { put(path.str()); }
    void put(const std::optional<Path>& path) { put(path ? path->str() : std::string()); }

    template <typename Value>
    void put(const Value& value) {
        if constexpr (Sequence<Value>) {
            put(static_cast<uint32_t>(value.size()));
            for (const auto& item : value) put(item);
        } else if constexpr (std::is_trivially_copyable_v<Value>) {
            bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
        } else {
            fields_of(const_cast<Value&>(value), *this);
        }
    }

    std::string bytes;
};

struct Reader {
    void operator()(auto&... values) { (take(values), ...); }

    std::string_view take_text() {
        uint32_t size = 0;
        take(size);
        require(size <= bytes.size());
        return std::exchange(bytes, bytes.substr(size)).substr(0, size);
    }
    void take(std::string& text) { text = take_text(); }
    void take(Path& path) { path = Path(take_text()); }
    void take(std::optional<Path>& path) {
        if (const std::string_view text = take_text(); !text.empty()) path = Path(text);
    }
    void take(bool& flag) {
        uint8_t byte = 0;
        take(byte);
        flag = byte != 0;
    }

    template <typename Value>
    void take(Value& value) {
        if constexpr (Sequence<Value>) {
            uint32_t count = 0;
            take(count);
            require(count <= bytes.size());
            value.resize(count);
            for (auto& item : value) take(item);
        } else if constexpr (std::is_trivially_copyable_v<Value>) {
            require(sizeof value <= bytes.size());
            std::memcpy(&value, bytes.data(), sizeof value);
            bytes.remove_prefix(sizeof value);
        } else {
            fields_of(value, *this);
        }
    }

    static void require(bool condition) {
        if (!condition) fail("the sandbox's init sent a malformed message");
    }

    std::string_view bytes;
};

template <size_t Index = 0>
Message blank_message(size_t type) {
    if constexpr (Index + 1 < std::variant_size_v<Message>) {
        if (type != Index) return blank_message<Index + 1>(type);
    }
    Reader::require(type == Index);
    return Message(std::in_place_index<Index>);
}

}  // namespace

JobId job_of(const Message& message) {
    return std::visit(
        [](const auto& body) {
            if constexpr (requires { body.job; }) return body.job;
            return sole_job;
        },
        message);
}

std::string encode(Message message) {
    Writer writer;
    writer.put(static_cast<uint8_t>(message.index()));
    std::visit([&](auto& body) { body.fields(writer); }, message);
    return std::move(writer.bytes);
}

Message decode(std::string_view bytes) {
    Reader reader{bytes};
    uint8_t type = 0;
    reader.take(type);
    Message message = blank_message(type);
    std::visit([&](auto& body) { body.fields(reader); }, message);
    Reader::require(reader.bytes.empty());
    return message;
}

}  // namespace agentbox::protocol
