#pragma once

// What profiles/ecosystems/*.toml say. The README there explains each key.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace agentbox::ecosystems {

using Words = std::vector<std::string>;

/// Something that the user has configured, which other values cite as $NAME.
struct UserSetting {
    std::string name;
    Words variables;
    Words files;
    std::string pattern;
    std::string except;
    std::string separator;
};

/// A version manager, whose shims need more than their own folder. Paths are under the home folder.
struct Manager {
    std::string on_path;
    Words needs;
};

/// A toolchain at a place that the caller's environment gives, or that the project's tools know.
struct Installation {
    std::string given_by;
    Words folder;
    std::string variable;
    std::string holds;
};

/// A file of the project that names an interpreter.
struct Pointer {
    Words files;
    std::string pattern;
    Words programs;
};

/// A kind of installation that a pointer may lead to.
struct Interpreter {
    Words within;
    Words holds;
    Words lacks;
    Words parts;
    Words hide;
};

/// Some of a cache's entries.
struct Selection {
    Words paths;
    std::string skip;
    Words except;
    Words matching;
    Words unless;
    std::string select;
    std::string when;
};

/// How a project's file names a private package, and proves that it has had it.
struct Use {
    std::string file;
    std::string pattern;
    std::string witness;
    Words keep;
};

/// How the checksum in a lockfile is held against a file of the cache.
enum class Check {
    none,    ///< the package is known to be public
    name,    ///< the file is named after it
    text,    ///< the file quotes it
    sha256,  ///< it is the file's digest
    sha512,
    go_mod,  ///< it is Go's "h1:" digest of a go.mod file
};

/// How a lockfile shows that the project has had a package, which then goes into the project's own cache.
struct Proof {
    std::string file;
    std::string pattern;
    Words witness;
    Check check = Check::text;
    Words keep;
    std::string contents;
};

/// A file of the cache that records which entries came from a public registry.
struct Origins {
    std::string file;
    std::string pattern;
    Words keep;
};

enum class ReadOnlyUse { never, offline, always };

struct Cache {
    Words folder;
    std::string shared_name;
    std::string holds;
    Words variables;
    Words parts;
    Words environment;
    ReadOnlyUse read_only = ReadOnlyUse::never;
    Words withheld_by;
    std::string capital_mark;
    Words linked;
    Words pooled;
    std::string digests;
    Words lockfiles;
    std::vector<Selection> private_entries;
    std::vector<Selection> public_entries;
    std::vector<Use> uses;
    std::vector<Origins> origins;
    bool is_only_proven = false;  ///< the user's own is never shown
    std::string downloads;        ///< the add-on under which they are kept
    bool needs_marker = false;    ///< even under that add-on
    std::vector<Proof> proofs;
};

struct Ecosystem {
    std::vector<UserSetting> settings;
    std::vector<Manager> managers;
    std::vector<Installation> installations;
    std::vector<Pointer> pointers;
    std::vector<Interpreter> interpreters;
    std::vector<Cache> caches;
};

/// One file, unparsed, with the space-separated values that tell whether a run needs it.
struct EcosystemFile {
    std::string_view name;
    std::string_view markers;
    std::string_view on_path;
    std::string_view given_by;
    std::string_view text;
};

std::span<const EcosystemFile> ecosystem_files();
/// Throws at a key that it does not know.
Ecosystem parse_ecosystem(const EcosystemFile& file);

}  // namespace agentbox::ecosystems
