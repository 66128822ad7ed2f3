#include "image/import.hpp"

#include <ctime>

#include "core/base/error.hpp"
#include "image/digest.hpp"
#include "image/folder.hpp"
#include "image/skopeo.hpp"
#include "image/store.hpp"
#include "image/tar.hpp"
#include "image/unpacker.hpp"
#include "plan/resolve.hpp"
#include "plan/sensitive.hpp"
#include "policy/image_name.hpp"
#include "sys/text.hpp"

namespace agentbox::image {
namespace {

Chunks metered(Chunks source, Meter& meter) {
    return [&meter, source = std::move(source)] {
        const std::string_view chunk = source();
        meter.add_input(chunk.size());
        return chunk;
    };
}

class Import {
public:
    Import(const Host& host, const ImportRequest& request)
        : files_(*host.files), request_(request), store_(host), tree_(store_.begin()) {}

    void take_folder(const Path& folder) {
        if (take_layout(folder)) return;
        if (folder.contains(tree_.folder))
            fail("{} holds the image store, and would be copied into itself; name the root's own folder",
                 folder);
        Meter meter = new_meter("copying");
        Unpacker unpacker(files_, tree_.root(), meter);
        read_folder(folder, [&, add = unpacker.sink()](const Entry& entry, const Chunks& content) {
            add(entry, metered(content, meter));
        });
        record_size(meter);
    }

    /// What kind it is shows only once it is unpacked, since the JSON may come last.
    void take_archive(int file) {
        Meter meter = new_meter("unpacking");
        const bool is_closed = read_tar(metered(decompressed(chunks_of(file, request_.source)), meter),
                                        Unpacker(files_, tree_.work(), meter).sink());
        if (take_layout(tree_.work())) return;
        if (!is_closed && meter.entries() != 0) fail("the archive is damaged: it ends early; fetch it again");
        check(rename(tree_.work().c_str(), tree_.root().c_str()), "create", tree_.root().str());
        record_size(meter);
    }

    void take_download(const Skopeo& skopeo) {
        if (!take_layout(skopeo.download(request_, tree_.work(), progress_)))
            fail("skopeo wrote no image for {}", request_.source);
    }

    StoredImage publish(std::string source) {
        if (files_.list(tree_.root()).empty()) fail("{} holds no files", request_.source);
        if (record_.digest.empty() && !request_.choice.reference.empty())
            fail("{} is one root, with no images to choose from; drop --ref", request_.source);
        if (record_.digest.empty() && !suits(request_.choice.platform, own_platform()))
            fail("{} is one root, which names no platform; drop --platform", request_.source);
        record_.source = std::move(source);
        record_.imported = time(nullptr);
        if (progress_.has_begun()) progress_.show("flushing to disk");
        store_.publish(tree_, request_.name, record_);
        return {request_.name, tree_.root(), record_};
    }

private:
    bool take_layout(const Path& folder) {
        const FilesInRoot layout(files_, folder);
        std::optional<Contents> contents = read_layout(layout, request_.choice);
        if (!contents) return false;
        require_small(layout, contents->layers);
        Meter meter = new_meter("");
        Unpacker unpacker(files_, tree_.root(), meter);
        size_t number = 0;
        for (const Layer& layer : contents->layers) {
            const std::string name = fmt::format("layer {} of {}", ++number, contents->layers.size());
            meter.begin(fmt::format("unpacking {}", name));
            const Fd file = open_in_layout(layout, layer.file);
            // First, so that no parser sees bytes that the manifest does not vouch for.
            if (!layer.digest.empty()) require_digest(hash_file(file.get(), name), layer.digest, name);
            Digester content;
            unpacker.begin_layer();
            read_tar(metered(content.watching(decompressed(chunks_of(file.get(), name))), meter),
                     unpacker.sink());
            require_digest(content.finish(), layer.content_digest, fmt::format("the content of {}", name));
        }
        record_.digest = contents->digest;
        record_.environment = std::move(contents->environment);
        record_size(meter);
        return true;
    }

    /// A sparse file, or one that is listed hundreds of times, would take hours to hash.
    void require_small(const FilesInRoot& layout, const std::vector<Layer>& layers) const {
        constexpr uint64_t headers = uint64_t{16} << 20;
        const Limit<Bytes>& limit = request_.limits.size;
        uint64_t size = 0;
        for (const Layer& layer : layers) {
            struct stat status {};
            check(fstat(open_in_layout(layout, layer.file).get(), &status), "read", layer.file);
            size += status.st_size;
            if (limit && size > headers && size - headers > limit->count) fail_as_too_large(*limit);
        }
    }

    std::string hash_file(int file, const std::string& name) {
        Digester digester;
        uint64_t size = 0;
        const Chunks chunks = digester.watching(chunks_of(file, name));
        for (std::string_view chunk = chunks(); !chunk.empty(); chunk = chunks()) {
            size += chunk.size();
            if (progress_.is_due()) progress_.show(fmt::format("checking {}: {}", name, rounded_size(size)));
        }
        check(lseek(file, 0, SEEK_SET), "read", name);
        return digester.finish();
    }

    Meter new_meter(std::string activity) {
        Meter meter(request_.limits, progress_);
        meter.begin(std::move(activity));
        return meter;
    }

    void record_size(const Meter& meter) {
        record_.bytes = meter.bytes();
        record_.entries = meter.entries();
    }

    const FileView& files_;
    const ImportRequest& request_;
    Store store_;
    NewTree tree_;  ///< after the store, so that it is unlocked when that sweeps
    Progress progress_;
    ImageRecord record_;
};

/// A project, or a command that built a root in it, could aim the source at the caller's keys.
void refuse_planted_link(const Host& host, const std::string& written, const Resolved& source) {
    if (!host.current_folder) return;
    const Path& project = *host.current_folder;
    const bool is_led_out = !project.contains(source.path) &&
                            any_of(source.links, [&](const Path& link) { return project.contains(link); });
    if (is_led_out && !SensitivePaths(host).covers_a_home(project)) {
        fail(
            "{} goes through a symlink that leads out of the current folder; if you mean {}, name it "
            "directly",
            written, source.path);
    }
}

[[noreturn]] void fail_with_remedy(const SystemError& error, const Host& host) {
    if (error.code != ENOSPC && error.code != EDQUOT) throw error;
    fail("{}; make room in {}, or point XDG_DATA_HOME at a larger disk", error.what(), host.own.data);
}

}  // namespace

StoredImage import_image(const Host& host, const ImportRequest& request) try {
    require_image_name(request.name);
    if (request.source == "-") {
        if (isatty(STDIN_FILENO) != 0) fail("'-' reads an archive from stdin; pipe one in");
        Import job(host, request);
        job.take_archive(STDIN_FILENO);
        return job.publish(request.source);
    }
    const Resolved found = resolve(*host.files, request.source, host.current_folder.value_or(Path()));
    refuse_planted_link(host, request.source, found);
    constexpr int flags = O_RDONLY | O_NOCTTY;
    // A pipe, as in /dev/fd/63, has no path.
    const Fd file = found.exists() ? open_without_symlinks(AT_FDCWD, found.path.str(), flags)
                                   : open_at(AT_FDCWD, request.source, flags);
    check(file.get(), "read", request.source);
    Import job(host, request);
    if (found.is_folder()) {
        job.take_folder(found.path);
    } else {
        job.take_archive(file.get());
    }
    return job.publish(found.exists() ? found.path.str() : request.source);
} catch (const SystemError& error) {
    fail_with_remedy(error, host);
}

StoredImage pull_image(const Host& host, const ImportRequest& request, const Confine& confine) try {
    require_image_name(request.name);
    const Skopeo skopeo(host, confine);
    Import job(host, request);
    job.take_download(skopeo);
    return job.publish(fmt::format("docker://{}", request.source));
} catch (const SystemError& error) {
    fail_with_remedy(error, host);
}

}  // namespace agentbox::image
