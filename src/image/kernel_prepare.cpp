#include "image/kernel_prepare.hpp"

#include "core/base/error.hpp"
#include "image/kernel_apt.hpp"
#include "image/kernel_refresh.hpp"
#include "image/kernel_source.hpp"
#include "sys/notice.hpp"

namespace agentbox::kernel {
namespace {

Contents read_package(const Host& host, const Request& request) {
    const std::string package = request.package.empty() ? default_package : request.package;
    const Candidate candidate = find_candidate(host, package);
    Contents contents =
        read_sources(download(host, candidate, Staging(request.folder, request.is_shared).path));
    contents.origin = {Origin::Kind::package, package, candidate.version};
    return contents;
}

std::optional<Prepared> usable_kernel(const Path& folder) try {
    return open_prepared(folder);
} catch (const Error&) {
    notice(fmt::format("the kernel in {} cannot be used, and will be replaced", folder));
    return std::nullopt;
}

}  // namespace

Outcome prepare(const Host& host, const Request& request) {
    Request wanted = request;
    const bool names_source = !request.sources.empty() || !request.package.empty();
    if (auto present = names_source ? std::nullopt : usable_kernel(request.folder)) {
        wanted.package = present->origin.package;
        if (!request.replaces) {
            const std::optional<Request> successor = find_successor(host, *present);
            if (!successor) return {std::move(*present), false};
            wanted.sources = successor->sources;
        }
    }
    check_destination(wanted.folder);
    const Contents contents =
        wanted.sources.empty() ? read_package(host, wanted) : read_sources(wanted.sources);
    return {install(contents, wanted.folder, wanted.is_shared), true};
}

std::vector<Listed> list(const Host& host) {
    std::vector<Listed> kernels;
    for (Listed entry : {Listed{"user", user_folder(host)}, Listed{"system", system_folder()}}) {
        try {
            const auto prepared = open_prepared(entry.folder);
            if (!prepared) continue;
            entry.release = prepared->release;
        } catch (const Error& error) {
            entry.error = error.what();
        }
        kernels.push_back(std::move(entry));
    }
    return kernels;
}

}  // namespace agentbox::kernel
