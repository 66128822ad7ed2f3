#include "workspace/incoming_objects.hpp"

#include <sys/wait.h>

#include "core/base/error.hpp"
#include "sys/text.hpp"
#include "workspace/own_run.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

// $1 is a repository with only the new objects, and $2 the host's folder of objects. The two files that fsck
// would look into may be among the host's.
constexpr const char* script = R"sh(
export GIT_DIR="$1"
cd "${TMPDIR:-/tmp}"
git -c fsck.gitmodulesMissing=ignore -c fsck.gitattributesMissing=ignore fsck --no-dangling >&2
git cat-file --batch-all-objects --batch-check='%(objecttype) %(objectname)' > objects
sed -n 's/^commit //p' objects > commits
export GIT_OBJECT_DIRECTORY="$2"
git cat-file --batch-check < commits > answers
sed -n 's/ missing$//p' answers > new
export GIT_ALTERNATE_OBJECT_DIRECTORIES="$1/objects"
git diff-tree --stdin -r -c --root --raw -z --no-renames --no-abbrev < new 2> complaints
sed -n 's/^tag //p' objects | sed 's/$/^{}/' - "$1/named" > named
git cat-file --batch-check='%(objecttype) %(objectname)' < named > peeled
sed -n 's/^tree //p' peeled | sort -u > trees
while read -r tree; do
    base=$(git --git-dir="$2/.." rev-parse -q --verify 'HEAD^{tree}' || git hash-object -t tree /dev/null)
    printf 'tree %.12s\0' "$tree"
    git diff-tree -r --raw -z --no-renames --no-abbrev "$base" "$tree" 2>> complaints
done < trees
test ! -s complaints
)sh";

/// A bare repository that lasts as long as this does. It cannot lie in our state, which no sandbox is shown.
class ScratchRepository {
public:
    explicit ScratchRepository(size_t id_length) : path_("/tmp/agentbox-objects-" + random_name(16)) {
        check(mkdir(path_.c_str(), S_IRWXU), "create", path_.str());
        folder_ = open_at(AT_FDCWD, path_.str(), O_PATH | O_DIRECTORY | O_NOFOLLOW);
        for (const char* name : {"refs", "objects"}) mkdirat(folder_.get(), name, S_IRWXU);
        try_write_all(create("HEAD").get(), "ref: refs/heads/main\n");
        if (id_length == git::sha256_length)
            try_write_all(create("config").get(),
                          "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n");
    }
    ScratchRepository(const ScratchRepository&) = delete;
    ~ScratchRepository() { remove_tree(AT_FDCWD, path_.str()); }

    const Path& path() const { return path_; }

    void list(const std::set<git::ObjectId>& named) const {
        const Fd file = create("named");
        if (!file || !try_write_all(file.get(), fmt::format("{}\n", fmt::join(named, "\n"))))
            throw SystemError("write to", errno, path_.str());
    }

    void add(const std::string& name, const Content& content) const {
        mkdirat(folder_.get(), ("objects/" + relative::parent(name)).c_str(), S_IRWXU);
        const Fd file = create("objects/" + name);
        if (!file || !content.copy_to(file.get(), 0))
            throw SystemError("copy the new objects to", errno, path_.str());
    }

private:
    Fd create(const std::string& name) const {
        return open_without_symlinks(folder_.get(), name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    }

    Path path_;
    Fd folder_;
};

/// What another run of agentbox prints, if it succeeds. Its own limits bound its time and output.
std::optional<std::string> output_of(const std::vector<std::string>& arguments, const Host& host) {
    Pipe output = make_pipe();
    const pid_t child =
        check(start_own_run(arguments, host, std::nullopt, output.write.get()), "start a sandbox for git");
    output.write.reset();
    std::optional<std::string> text = read_all(output.read.get(), size_t{64} << 20);
    output.read.reset();
    int status = -1;
    retry_on_eintr([&] { return waitpid(child, &status, 0); });
    return status == 0 ? std::move(text) : std::nullopt;
}

/// A commit's id or "tree ID", then for each file ":MODE... ID... STATUS" and its path. There is a colon for
/// each parent.
std::vector<CarriedFile> parse_raw_diff(std::string_view output) {
    std::vector<CarriedFile> files;
    std::string carrier;
    const std::vector<std::string_view> fields = split(output, '\0');
    for (size_t at = 0; at < fields.size(); ++at) {
        if (const bool is_commit = git::is_object_id(fields[at]);
            is_commit || fields[at].starts_with("tree ")) {
            carrier = is_commit ? fmt::format("commit {:.12}", fields[at]) : fields[at];
            continue;
        }
        const size_t parents = fields[at].find_first_not_of(':');
        const std::vector<std::string_view> words = split(fields[at], ' ');
        if (parents == 0 || words.size() != 2 * parents + 3 || ++at == fields.size())
            fail("git's answer makes no sense");
        if (words[parents] != "000000")
            files.push_back({std::string(fields[at]), std::string(words[2 * parents + 1]),
                             words[parents] == "120000", carrier});
    }
    return files;
}

}  // namespace

std::vector<CarriedFile> files_in_new_commits(const Changes& objects, const std::set<git::ObjectId>& named,
                                              ContentSource& source, const Path& working_tree,
                                              const Path& git_folder, size_t id_length, const Host& host) {
    const auto is_written = [&](const std::string& name) {
        return objects.contains(name) && objects.at(name).after.is_file();
    };
    std::optional<ScratchRepository> scratch;
    for (const auto& [name, change] : objects) {
        const std::string stem = name.substr(0, name.rfind('.'));
        const bool is_pack = name_matches("pack/*.pack", name) || name_matches("pack/*.idx", name);
        if (!change.after.is_file() || split(name, '/').size() != 2 ||
            (!is_pack && relative::parent(name).size() != 2))
            continue;
        // A new index to an old pack could give any object another's id.
        if (is_pack && (!is_written(stem + ".pack") || !is_written(stem + ".idx")))
            fail("{} is only half of a pack", name);
        const std::optional<Content> content = source.content_of(name, change.after);
        if (!content) fail("{} was not kept", name);
        (scratch ? *scratch : scratch.emplace(id_length)).add(name, *content);
    }
    if (!scratch && named.empty()) return {};
    (scratch ? *scratch : scratch.emplace(id_length)).list(named);
    const std::optional<std::string> output =
        output_of({"agentbox", "run", "--profile", "low", "--no-audit", "--workspace", working_tree.str(),
                   "--workspace-mode", "ro", "--ro", scratch->path().str(), "--", "sh", "-ec", script, "sh",
                   scratch->path().str(), (git_folder / "objects").str()},
                  host);
    if (!output) fail("git could not vouch for the new objects");
    return parse_raw_diff(*output);
}

}  // namespace agentbox
