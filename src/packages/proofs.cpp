#include "packages/proofs.hpp"

#include <openssl/evp.h>

#include <array>
#include <memory>
#include <set>

#include "core/base/error.hpp"
#include "gate/shared/openssl.hpp"
#include "packages/file_copies.hpp"
#include "sys/sha256.hpp"
#include "sys/text.hpp"
#include "workspace/content.hpp"

namespace agentbox::packages {
namespace {

using namespace ecosystems;

constexpr uint64_t most_copied_bytes = uint64_t{4} << 30;

/// One entry of a lockfile: the index of the proof that it matches, and that pattern's groups.
struct Claim {
    size_t proof = 0;
    Words groups;
};

std::vector<Claim> claims_in(const ProjectCache& cache) {
    std::vector<Claim> claims;
    for (size_t i = 0; i < cache.proofs.size(); ++i) {
        const Regex regex(cache.proofs[i].pattern);
        for (const std::string& text : cache.lockfiles.at(cache.proofs[i].file)) {
            for (Words& groups : regex.matches(text, most_lockfile_entries - claims.size()))
                claims.push_back({i, std::move(groups)});
        }
    }
    return claims;
}

/// Each group has a mark before it, so that an empty one is not lost.
std::string to_line(const Claim& claim) {
    return fmt::format("{} ={}\n", claim.proof, fmt::join(claim.groups, " ="));
}

std::vector<Claim> from_lines(std::string_view lines) {
    std::vector<Claim> claims;
    for (const std::string_view line : split(lines, '\n')) {
        Claim& claim =
            claims.emplace_back(Claim{parse_unsigned(line.substr(0, line.find(' '))).value_or(SIZE_MAX)});
        for (const std::string_view word : split(line, ' ')) {
            if (word.starts_with('=')) claim.groups.emplace_back(word.substr(1));
        }
    }
    return claims;
}

/// Also replaces {1:FROM:TO} by that stretch of the first group.
std::string filled(std::string pattern, const Words& groups) {
    constexpr std::string_view start = "{1:";
    for (size_t at = pattern.find(start); at != std::string::npos; at = pattern.find(start)) {
        const size_t end = pattern.find('}', at);
        const auto bounds =
            split(std::string_view(pattern).substr(at + start.size(), end - at - start.size()), ':');
        const size_t from = parse_unsigned(bounds.at(0)).value_or(0);
        pattern.replace(at, end + 1 - at,
                        groups.front().substr(from, parse_unsigned(bounds.at(1)).value_or(0) - from));
    }
    return with_groups(std::move(pattern), groups);
}

std::string digest_of(const Fd& file, const EVP_MD* algorithm) {
    struct stat status {};
    if (fstat(file.get(), &status) < 0) return {};
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    gate::require_openssl(context && EVP_DigestInit(context.get(), algorithm) == 1, "hash a package");
    Content{file.get(), 0, static_cast<uint64_t>(status.st_size)}.for_each_block(
        [&](std::string_view block) { EVP_DigestUpdate(context.get(), block.data(), block.size()); });
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    EVP_DigestFinal(context.get(), digest.data(), &size);
    return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + size, ""));
}

class Prover {
public:
    Prover(const FileView& files, const ProjectCache& cache, int destination)
        : files_(files), finder_(files), cache_(cache), destination_(destination) {}

    /// Whether the package is there now.
    bool add(const Claim& claim) {
        const Proof& proof = cache_.proofs[claim.proof];
        const std::string& checksum = claim.groups.back();
        Words groups = claim.groups;
        if (proof.check == Check::name) groups.back() = base64_to_hex(checksum);
        for (std::string& group : groups) group = with_capital_mark(group, cache_.capital_mark);

        bool is_proven = false;
        for (const Path& witness : find(proof.witness, groups)) {
            if (!passes(proof.check, witness, checksum)) continue;
            is_proven = true;
            for (const Path& path : find(proof.keep, groups)) link(path);
            if (!proof.contents.empty() && !linked_.contains(witness)) link_contents(witness, proof.contents);
            link(witness);
        }
        return is_proven;
    }

    uint64_t bytes_used() const { return most_copied_bytes - bytes_left_; }

private:
    std::vector<Path> find(const Words& patterns, const Words& groups) {
        std::vector<Path> found;
        for (const std::string& pattern : patterns) {
            for (Path& path : finder_.find(cache_.users_cache, filled(pattern, groups)))
                found.push_back(std::move(path));
        }
        return found;
    }

    bool passes(Check check, const Path& witness, const std::string& checksum) {
        if (check == Check::none || check == Check::name) return true;
        // Each file is read once, however often a project cites it.
        const auto [known, is_new] = evidence_.try_emplace({witness, check});
        if (is_new) known->second = evidence_in(witness, check);
        if (check == Check::text) return known->second.find(checksum) != std::string::npos;
        return known->second == (check == Check::go_mod ? base64_to_hex(checksum) : checksum);
    }

    std::string evidence_in(const Path& witness, Check check) const {
        if (check == Check::text) return read_text(files_, witness);
        const Fd file = Tree(AT_FDCWD).open_file(witness.str());
        if (!file) return {};
        gate::start_openssl();
        const std::string digest = digest_of(file, check == Check::sha512 ? EVP_sha512() : EVP_sha256());
        return check == Check::go_mod ? sha256(digest + "  go.mod\n") : digest;
    }

    /// pnpm adds "-exec" to the name of a program.
    void link_contents(const Path& index, const std::string& pattern) {
        for (const Words& groups : digests_.matches(read_text(files_, index))) {
            const Path file = index.parent() / filled(pattern, {base64_to_hex(groups.front())});
            link(file);
            link(Path(file.str() + "-exec"));
        }
    }

    void link(const Path& path) {
        // A lockfile can cite one large package many thousand times.
        if (!cache_.users_cache.contains(path.parent()) || !linked_.insert(path).second) return;
        if (path.parent() != open_folder_ || !from_) {
            from_ = open_without_symlinks(AT_FDCWD, path.parent().str(), O_PATH | O_DIRECTORY);
            if (!from_) return;
            open_folder_ = path.parent();
            const std::string way(open_folder_.below(cache_.users_cache));
            to_ = open_without_symlinks(destination_, "./" + way, O_PATH | O_DIRECTORY);
            if (!to_) to_ = make_folders(way);
        }
        link_tree(from_.get(), std::string(path.name()), to_.get(), bytes_left_);
    }

    Fd make_folders(std::string_view way) const {
        Fd folder = make_folder(destination_, ".");
        for (const std::string_view name : split(way, '/'))
            folder = make_folder(folder.get(), std::string(name));
        return folder;
    }

    const FileView& files_;
    Finder finder_;
    const ProjectCache& cache_;
    int destination_;
    const Regex digests_{"sha512-([A-Za-z0-9+/]{86}==)"};
    std::map<std::pair<Path, Check>, std::string> evidence_;
    std::set<Path> linked_;
    uint64_t bytes_left_ = most_copied_bytes;
    Path open_folder_;  ///< of the user's cache; `from_` is that, and `to_` its like in ours
    Fd from_;
    Fd to_;
};

}  // namespace

void add_proven_packages(const FileView& files, const ProjectCache& cache, const Generation& generation) {
    if (cache.digest.empty()) return;
    const std::string before = generation.read("unproven");
    const std::string heading = cache.digest + '\n';
    if (before == heading) return;
    std::string unproven = heading;
    Prover prover(files, cache, generation.files());
    // The sweep goes by this.
    const auto record_size = [&] {
        if (prover.bytes_used() == 0) return;
        generation.write(
            "size", fmt::format("{}\n", downloaded_bytes(files, generation.path()) + prover.bytes_used()));
    };
    try {
        for (const Claim& claim :
             before.starts_with(heading) ? from_lines(before.substr(heading.size())) : claims_in(cache)) {
            const bool is_sound = claim.proof < cache.proofs.size() && !claim.groups.empty() &&
                                  std::ranges::all_of(claim.groups, is_plain_name);
            if (is_sound && !prover.add(claim)) unproven += to_line(claim);
        }
    } catch (const Error&) {
        record_size();
        throw;
    }
    record_size();
    if (unproven != before) generation.write("unproven", unproven);
}

}  // namespace agentbox::packages
