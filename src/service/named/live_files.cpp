#include "service/named/live_files.hpp"

#include <sys/socket.h>

#include <csignal>
#include <future>

#include "service/control/client.hpp"
#include "service/named/inside_files.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "workspace/export.hpp"
#include "workspace/import.hpp"

namespace agentbox {
namespace {

using Kind = LiveRequest::Kind;

KeptRun open_snapshot(const LiveReply& reply, KeptRun::Use use) {
    Fd opened = open_at(AT_FDCWD, reply.folder, O_RDONLY | O_DIRECTORY);
    check(opened.get(), "open the snapshot", reply.folder);
    return {std::move(opened), use};
}

/// Returns once the supervisor has removed the snapshot.
void give_back(const Fd& connection) {
    shutdown(connection.get(), SHUT_WR);
    LiveLink(connection.get()).wait_for_hang_up();
}

/// The supervisor has another current folder. The ending stays, since it has a meaning.
std::string from_root(const std::string& path) {
    if (path.starts_with('/')) return path;
    const std::optional<std::string> here = read_link(AT_FDCWD, "/proc/self/cwd");
    if (!here) throw SystemError("find the current folder", errno);
    return fmt::format("{}/{}", *here, path);
}

void copy_in(const std::string& source, const std::string& name, const std::string& destination) {
    const LiveReply found = ask(service::open_files(name), {Kind::copy_in, "", from_root(source)});
    for (const std::string& line : found.notices) notice(line);
    const Fd folder = open_without_symlinks(AT_FDCWD, found.folder, O_PATH | O_DIRECTORY);
    const Tree tree(check(folder.get(), "open the folder", found.folder));

    std::signal(SIGPIPE, SIG_IGN);
    std::future<void> packing;
    Pipe stream = make_pipe();  // closed first, which ends a packing that nobody reads
    packing = std::async(std::launch::async, [&, end = std::move(stream.write)]() mutable {
        pack_import(tree, found.manifest, Fd(std::move(end)).get());
    });
    Result result;
    service::call({service::Kind::sandbox, name},
                  {.command = unpacking_command(found.program, destination, !means_contents(source)),
                   .streams = {.capture = true, .input = stream.read.get(), .most_captured = PATH_MAX * 2},
                   .on_notice = [](std::string_view) {}},
                  result);
    stream.read.reset();
    try {
        packing.get();
    } catch (const SystemError& error) {
        if (error.code != EPIPE) throw;
    }
    if (result.exit_code != 0) fail("{}", failure_of_inside_command(result));
}

}  // namespace

LiveReply ask(const Fd& connection, const LiveRequest& request) {
    LiveLink link(connection.get());
    link.send(request);
    LiveReply reply = link.receive_reply();
    if (reply.error) throw Error(*reply.error);
    return reply;
}

KeptRun take_snapshot(Fd connection, const LiveRequest& request) {
    KeptRun run = open_snapshot(ask(connection, request), KeptRun::Use::read);
    give_back(connection);
    return run;
}

ApplyOutcome apply_live_changes(Fd connection, const ApplySnapshot& apply) {
    const LiveReply reply = ask(connection, {Kind::apply});
    // The snapshot's lock keeps the supervisor waiting until the apply is over.
    ApplyOutcome outcome = apply(open_snapshot(reply, KeptRun::Use::write_snapshot), reply.unreviewed);
    give_back(connection);
    return outcome;
}

CopyEnd CopyEnd::from(const std::string& written) {
    if (written.empty()) fail("a path is empty; write . for the current folder");
    const size_t colon = written.find(':');
    if (colon == std::string::npos || colon == 0 || written.find('/') < colon) return {{}, written};
    return {written.substr(0, colon), colon + 1 == written.size() ? "." : written.substr(colon + 1)};
}

bool copy_files(const CopyEnd& source, const CopyEnd& destination) {
    if (source.sandbox.has_value() == destination.sandbox.has_value())
        fail(
            "exactly one side must be NAME:PATH; write ./a:b for a file on the host with a colon in its "
            "name");
    const std::string& wanted = source.sandbox ? *source.sandbox : *destination.sandbox;
    const std::optional<service::Description> sandbox = service::find_sandbox(wanted);
    if (!sandbox) fail("no sandbox is called '{}'; see `agentbox ps`", wanted);
    if (destination.sandbox) {
        copy_in(source.path, sandbox->name, destination.path);
        return true;
    }
    const LiveReply reply =
        ask(service::open_files(sandbox->name), {Kind::copy_out, source.path, from_root(destination.path)});
    for (const std::string& line : reply.notices) notice(line);
    return reply.is_whole;
}

}  // namespace agentbox
