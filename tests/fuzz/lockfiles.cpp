// A project's lockfiles, which choose the packages that it gets from the user's caches.

#include "packages/proofs.hpp"
#include "sys/files.hpp"
#include "sys/sha256.hpp"
#include "target.hpp"

namespace agentbox::fuzz {
namespace {

/// A user's cache, with packages whose checksums no input can know. It lasts as long as this process.
class PrivateCache {
public:
    PrivateCache() {
        for (const char* name : {"cache/download/a/@v/v1.ziphash", "cache/download/a/@v/v1.mod", "a@v1/a.go",
                                 "cache/corp/a-1.crate", "a-npm-1-0.zip", "a-patch-0.zip"}) {
            const Path file = top_ / "users" / name;
            make_private_directories(file.parent());
            const Fd package = open_at(AT_FDCWD, file.str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
            require(try_write_all(package.get(), top_.name()), "a package can be written");
        }
        for (const ecosystems::EcosystemFile& file : ecosystems::ecosystem_files()) {
            for (const ecosystems::Cache& cache : parse_ecosystem(file).caches) {
                if (!cache.proofs.empty()) kinds_.push_back(cache);
            }
        }
    }
    ~PrivateCache() { remove_tree(AT_FDCWD, top_.str()); }

    void check_with(std::string_view lockfile) const {
        const packages::Generation generation(top_ / "own/1");
        for (const ecosystems::Cache& kind : kinds_) {
            ProjectCache cache{.users_cache = top_ / "users",
                               .proofs = kind.proofs,
                               .capital_mark = kind.capital_mark,
                               .digest = sha256(kind.folder.back() + std::string(lockfile))};
            for (const ecosystems::Proof& proof : kind.proofs)
                cache.lockfiles[proof.file] = {std::string(lockfile)};
            // The second time, the entries come from our record of those that were missing.
            for (int round = 0; round < 2; ++round) add_proven_packages(*host_.files, cache, generation);
        }
        require(host_.files->list(generation.path() / "files").empty(),
                "a package is shown only for its checksum");
    }

private:
    Host host_ = probe_host();
    Path top_ = Path("/tmp") / ("agentbox-fuzz-" + random_name(10));
    std::vector<ecosystems::Cache> kinds_;
};

void check_lockfiles(std::string_view input) {
    static const PrivateCache cache;
    cache.check_with(input);
}

const Target lockfiles("lockfiles", check_lockfiles);

}  // namespace
}  // namespace agentbox::fuzz
