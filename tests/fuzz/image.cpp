// What an import reads and writes: an image's JSON, and the entries of its layers. Both use the real disk.

#include <sys/prctl.h>
#include <unistd.h>

#include <set>

#include "core/landlock.hpp"
#include "image/digest.hpp"
#include "image/layout.hpp"
#include "image/unpacker.hpp"
#include "sys/text.hpp"
#include "target.hpp"

namespace agentbox::fuzz {
namespace {

using image::Entry;

/// An entry that did escape could delete anything. From the first call on, only the build folder can change.
const Host& confined_host() {
    static const Host host = [] {
        Host probed = probe_host();
        require(probed.executable && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0,
                "the target can be confined");
        const PathRule everything{.access = {.execute = true}};
        const PathRule build{.path = probed.executable.value_or(Path()).parent(), .access = {.write = true}};
        enforce_landlock({.abi = probed.landlock_abi, .rules = {everything, build}});
        return probed;
    }();
    return host;
}

struct stat status_of(const Path& path) {
    struct stat status {};
    require(lstat(path.c_str(), &status) == 0, "a listed file exists");
    return status;
}

void put(const Path& path, std::string_view content) {
    make_private_directories(path.parent());
    const Fd file = open_at(AT_FDCWD, path.str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
    require(file && try_write_all(file.get(), content), "the scratch folder takes a file");
}

/// Holds `inside`, which the input may fill, and beside it a file that it must not reach.
struct Scratch {
    Scratch() {
        remove_tree(AT_FDCWD, top.str());
        put(victim, "private");
    }
    Scratch(const Scratch&) = delete;
    ~Scratch() { require(remove_tree(AT_FDCWD, top.str()), "whatever was unpacked can be removed"); }

    const FileView& files = *confined_host().files;
    const Path top =
        confined_host().executable.value_or(Path()).parent() / fmt::format("scratch-{}", getpid());
    const Path inside = top / "inside";
    const Path victim = top / "outside/victim";
};

/// Every file at or below `path`, with all that a write, a chmod or a hard link would change.
std::string state_of(const FileView& files, const Path& path) {
    const struct stat status = status_of(path);
    std::string state = fmt::format("{} {} {} {} {} {}\n", path, status.st_ino, status.st_mode,
                                    status.st_nlink, status.st_size, status.st_mtime);
    if (!S_ISDIR(status.st_mode)) return state;
    for (const DirEntry& entry : files.list(path)) state += state_of(files, path / entry.name);
    return state;
}

/// Gives the number of entries below `folder`.
size_t require_harmless(const FileView& files, const Path& folder) {
    size_t count = 0;
    for (const DirEntry& entry : files.list(folder)) {
        const mode_t mode = status_of(folder / entry.name).st_mode;
        require((S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) && (mode & (S_ISUID | S_ISGID)) == 0,
                "an image holds no special file and no set-id bit");
        count += 1 + (S_ISDIR(mode) ? require_harmless(files, folder / entry.name) : 0);
    }
    return count;
}

/// A line is a kind's letter, a name and a link or content. '@' is the real path of the victim's folder.
void unpack(image::Unpacker& unpacker, std::string_view input, const Path& outside) {
    constexpr std::string_view kinds = "fdlhs";  // in the order of Entry::Kind
    constexpr mode_t modes[] = {0, 0644, ALLPERMS};
    for (const std::string_view line : split(input, '\n')) {
        // libarchive gives C strings.
        const std::string text = replaced(line.substr(0, line.find('\0')), "@", outside.str());
        std::vector<std::string_view> words = split(text, ' ');
        words.resize(3);
        const size_t kind = words[0].empty() ? std::string_view::npos : kinds.find(words[0].front());
        if (kind == std::string_view::npos) {
            unpacker.begin_layer();
            continue;
        }
        Entry entry{.name = std::string(words[1]),
                    .kind = static_cast<Entry::Kind>(kind),
                    .link = std::string(words[2]),
                    .mode = modes[line.size() % std::size(modes)],
                    .modified = 1};
        if (entry.kind == Entry::Kind::file) entry.size = words[2].size();
        unpacker.sink()(entry, [&] { return std::exchange(words[2], {}); });
    }
}

void check_layers(std::string_view input) {
    constexpr uint64_t most_entries = 64;
    const Scratch scratch;
    const Path outside = scratch.victim.parent();
    const std::string before = state_of(scratch.files, outside);
    image::Progress progress;
    image::Meter meter({.entries = most_entries}, progress);
    accepted([&] {
        image::Unpacker unpacker(scratch.files, scratch.inside, meter);
        unpack(unpacker, input, outside);
        return true;
    });
    require(scratch.files.list(scratch.top).size() == 2 && state_of(scratch.files, outside) == before,
            "no entry escapes the image's folder");
    require(require_harmless(scratch.files, scratch.inside) <= most_entries, "the limit on entries holds");
}

/// Documents lie between '|', the index first. "#2" is the hash of the third, and works in those before it.
/// Gives their digests.
std::set<std::string> write_layout(const Path& folder, std::string_view input) {
    constexpr size_t most_documents = 6;
    std::vector<std::string> documents;
    for (const std::string_view document : split(input, '|')) documents.emplace_back(document);
    documents.resize(std::clamp<size_t>(documents.size(), 1, most_documents));
    std::set<std::string> digests;
    for (size_t number = documents.size() - 1; number > 0; --number) {
        const std::string digest = *digests.insert(image::digest_of(documents[number])).first;
        const std::string hash = digest.substr(digest.find(':') + 1);
        put(folder / "blobs/sha256" / hash, documents[number]);
        for (std::string& document : documents)
            document = replaced(document, fmt::format("#{}", number), hash);
    }
    const bool is_oci = !documents.front().starts_with('[');
    put(folder / (is_oci ? "index.json" : "manifest.json"), documents.front());
    if (is_oci) put(folder / "oci-layout", "");
    return digests;
}

void check_layout(std::string_view input) {
    const Scratch scratch;
    const std::set<std::string> digests = write_layout(scratch.inside, input);
    require(symlink(scratch.victim.c_str(), (scratch.inside / "link").c_str()) == 0,
            "a symlink can be planted");
    const FilesInRoot layout(scratch.files, scratch.inside);
    const auto contents = accepted([&] {
                              return image::read_layout(layout, {.platform = {"linux", "amd64"}});
                          }).value_or(std::nullopt);
    if (!contents) return;
    require(digests.contains(contents->digest), "an image's digest is that of its configuration");
    for (const auto& [name, value] : contents->environment)
        require(!name.empty() && !holds(name, "=") && !holds(name + value, {"\0", 1}),
                "a variable can be passed");
    for (const image::Layer& layer : contents->layers) {
        image::require_digest_form(layer.content_digest);  // a refusal this late is a finding
        const auto file = accepted([&] { return image::open_in_layout(layout, layer.file); });
        require(!file || scratch.inside.contains(
                             Path(read_link(AT_FDCWD, descriptor_path(file->get())).value_or(""))),
                "no layer is read from outside the layout");
    }
}

const Target layers("image_layers", check_layers);
const Target layout("image_layout", check_layout);

}  // namespace
}  // namespace agentbox::fuzz
