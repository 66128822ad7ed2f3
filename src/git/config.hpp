#pragma once

// Git's configuration files, as text. Nothing here opens a file or follows an include.
//
// libgit2 cannot do this job. Its start-up takes longer than two whole sandboxes, Debian's build cannot be
// linked statically, and it opens whatever a hostile file includes.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace agentbox::git {

struct Key {
    std::string section;  ///< in lower case, as is `name`
    std::optional<std::string> subsection;
    std::string name;

    /// `dotted` has no subsection, or "*" for any.
    bool is(std::string_view dotted) const;
    /// As `git config --list` prints it.
    std::string str() const;
    auto operator<=>(const Key&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 errs
};

/// Empty for a name that stands alone, which git takes for true.
using Value = std::optional<std::string>;

struct Setting {
    Key key;
    Value value;
    size_t begin = 0;  ///< of its lines in the text
    size_t end = 0;

    std::string text() const { return value.value_or(""); }
    bool is_true() const;
    bool is_include() const { return key.is("include.path") || key.is("includeif.*.path"); }
};

/// Each key's values, in their order.
using Values = std::map<Key, std::vector<Value>>;

struct Config {
    /// Reads up to the first mistake, where git would stop too.
    explicit Config(std::string_view text);

    /// The last setting of a key, which is the one that counts.
    const Setting* find(std::string_view dotted) const;
    Values values() const;

    std::vector<Setting> settings;
    bool is_valid = true;
};

std::string format(const std::vector<Setting>& settings);
/// `text` with these keys set, or removed where they have no values. All else stays as it was written.
std::string with_values(std::string text, const Values& changes);
/// The keys whose values differ, with those that they have `after`.
Values difference(const Values& before, const Values& after);

}  // namespace agentbox::git
