#pragma once

#include "workspace/apply.hpp"
#include "workspace/sources.hpp"
#include "workspace/text_parser.hpp"

namespace agentbox {

/// Resolves the conflicts that need no decision of the user's, by rewriting the changes.
class Reconciler final : public ContentSource {
public:
    /// A path in `named` is never passed over.
    Reconciler(Changes& changes, const std::vector<std::string>& named, ContentSource& stored,
               const Tree& destination, Sources& sources)
        : changes_(changes), named_(named), stored_(stored), destination_(destination), sources_(sources) {}

    /// Replaces what must not arrive as the command left it: git's index, and a mask that has moved.
    void substitute(const RunSummary& run, const Host& host);
    /// Applies the changes, or gives the conflicts that are left and applies none.
    std::vector<Conflict> apply(Journal& journal);
    std::optional<Content> content_of(const std::string& path, const Node& node) override;

    std::vector<std::string> merged;
    /// Left as the host has them.
    std::vector<std::string> passed_over;

private:
    void hold_text(const std::string& path, Node& node, const std::string& text);
    bool resolve(const std::string& path);
    bool merge(const std::string& path, Change& change);
    bool resolve_index(const std::string& path, Change& change);
    /// Both sides are files, and small enough to hold.
    struct Versions {
        Entry found;
        std::string base;
        std::string ours;
        std::string theirs;
    };
    std::optional<Versions> read_versions(const std::string& path, const Change& change, uint64_t largest);
    void rewrite(const std::string& path, Change& change, const Versions& versions,
                 const std::string& wanted);

    Changes& changes_;
    const std::vector<std::string>& named_;
    ContentSource& stored_;
    const Tree& destination_;
    Sources& sources_;
    std::set<std::string> rewritten_;
    TextParser parser_;
    Fd texts_;
    uint64_t texts_size_ = 0;
};

/// Whether this is only a cache, or one of git's notes to itself, so that nobody would come back for it.
bool is_disposable(const std::string& path, const Change& change, Sources& sources);

}  // namespace agentbox
