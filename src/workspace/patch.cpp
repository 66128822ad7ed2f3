#include "workspace/patch.hpp"

#include "core/base/error.hpp"
#include "sys/text.hpp"
#include "workspace/git_encoding.hpp"
#include "workspace/relative_path.hpp"
#include "workspace/text_parser.hpp"

namespace agentbox {
namespace {

enum class Colour { plain = 0, bold = 1, red = 31, green = 32, yellow = 33, cyan = 36 };

/// One side of a change as git knows it: a file, a symlink, or nothing.
struct Blob {
    const Node* node = nullptr;
    Content content;

    bool exists() const { return node != nullptr; }
    bool is_symlink() const { return exists() && node->is_symlink(); }
    std::string_view mode() const {
        if (is_symlink()) return "120000";
        return (node->mode & S_IXUSR) != 0 ? "100755" : "100644";
    }
    std::string text() const { return is_symlink() ? node->target : content.read(); }
    std::string id(size_t length) const {
        return exists() ? git_blob_id(content, length) : std::string(length, '0');
    }

    /// A diff by lines needs both sides in memory, and some 60 bytes for each line.
    bool is_for_line_diff(bool for_terminal) const {
        constexpr uint64_t longest = uint64_t{32} << 20;
        constexpr ptrdiff_t most_lines = 2'000'000;
        const std::string start = content.read(sniffed_bytes);
        // A person is shown text with a few NULs in it, or one of them would hide a file from review.
        const auto is_plain = [](char c) { return c == '\n' || c == '\t' || (c >= ' ' && c <= '~'); };
        const bool is_mostly_text =
            std::count_if(start.begin(), start.end(), is_plain) * 4 >= std::ssize(start) * 3;
        if (content.size > longest || (is_binary(start) && !(for_terminal && is_mostly_text))) return false;
        ptrdiff_t lines = 0;
        content.for_each_block(
            [&](std::string_view block) { lines += std::count(block.begin(), block.end(), '\n'); });
        return lines <= most_lines;
    }
};

/// Whether git's two modes for a file say all that happened to its mode.
bool git_shows_mode(const Change& change) {
    const mode_t now = change.after.mode;
    const auto executable = [](mode_t mode) { return mode | (mode & (S_IRUSR | S_IRGRP | S_IROTH)) >> 2; };
    if (!change.before.is_file()) {
        return contains(std::array<mode_t, 4>{0644, 0664, 0755, 0775}, now);
    }
    const mode_t was = change.before.mode;
    return now == was || now == executable(was) || was == executable(now);
}

/// Whether the path is in ".git", however a filesystem may spell that.
bool is_in_git_folder(std::string_view path) {
    std::string folded(path);
    for (char& c : folded)
        c = c == '\\' ? '/' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return any_of(split(folded, '/'), [](std::string_view name) {
        name = name.substr(0, name.find(':'));
        name = name.substr(0, name.find_last_not_of(". ") + 1);
        return name == ".git" || name == "git~1";
    });
}

std::string describe(const Node& node) {
    if (!node.exists() || node.is_symlink()) return std::string(name_of(node.kind));
    return fmt::format("{} {:04o}", name_of(node.kind), node.mode);
}

class PatchWriter {
public:
    PatchWriter(const Changes& changes, ContentSource& source, PatchStyle style,
                const std::function<void(std::string_view)>& write, size_t id_length, std::string place = "")
        : changes_(changes),
          source_(source),
          for_terminal_(style == PatchStyle::terminal),
          only_counts_(style == PatchStyle::stat),
          write_(write),
          id_length_(id_length),
          place_(std::move(place)) {}

    PatchGaps run() {
        for (const auto& [path, change] : changes_) write_change(path, change);
        if (only_counts_)
            line(Colour::plain,
                 fmt::format("{:>8} {:>8}  in {} file{}", fmt::format("+{}", total_.added),
                             fmt::format("-{}", total_.removed), files_, files_ == 1 ? "" : "s"));
        write_(buffer_);
        return std::move(gaps_);
    }

private:
    struct Count {
        size_t added = 0;
        size_t removed = 0;
    };

    void write_count(const std::string& path, const Blob& before, const Blob& after) {
        ++files_;
        if (!before.is_for_line_diff(false) || !after.is_for_line_diff(false))
            return line(Colour::plain, fmt::format("{:>17}  {}", "binary", git_quoted(path)));
        const std::string old_text = before.text();
        const std::string new_text = after.text();
        Count count;
        for (const Hunk& hunk : diff_lines(old_text, new_text, parser_.edit_finder())) {
            count.added += std::ranges::count(hunk.lines, '+', &DiffLine::mark);
            count.removed += std::ranges::count(hunk.lines, '-', &DiffLine::mark);
        }
        total_.added += count.added;
        total_.removed += count.removed;
        line(Colour::plain, fmt::format("{:>8} {:>8}  {}", fmt::format("+{}", count.added),
                                        fmt::format("-{}", count.removed), git_quoted(path)));
    }

    void write_change(const std::string& path, const Change& change) {
        for (const Concern concern : change.concerns) {
            const bool holds = change.held && concern == *change.concerns.begin();
            remark(path, fmt::format("{}{}", holds ? "held back: " : "", explain(concern)));
        }
        if (change.mask_source) remark(path, "an apply writes the real values of " + *change.mask_source);
        if (change.host_changed)
            remark(path, "the host changed it during the run; this is against the host's version");
        if (!is_expressible(path, change)) {
            gaps_.inexpressible.push_back(path);
            remark(path, describe(change.before) + " -> " + describe(change.after));
        }
        const std::optional<Blob> before = blob_of(path, change.before);
        const std::optional<Blob> after = blob_of(path, change.after);
        if (change.mask_source && !for_terminal_) {
            gaps_.inexpressible.push_back(path);  // a patch would write the placeholders
        } else if (!before || !after) {
            gaps_.not_stored.push_back(path);
        } else if (before->exists() && after->exists() && before->is_symlink() != after->is_symlink()) {
            write_file(path, *before, {});
            write_file(path, {}, *after);
        } else if (before->exists() || after->exists()) {
            write_file(path, *before, *after);
        }
    }

    bool is_expressible(const std::string& path, const Change& change) const {
        if (change.before.is_special() || change.after.is_special()) return false;
        if (change.after.is_file() && !git_shows_mode(change)) return false;
        if (!change.before.is_folder() && !change.after.is_folder()) return true;
        // Git makes and removes a folder along with its files.
        const auto first_below = changes_.lower_bound(path + '/');
        return change.before.kind != change.after.kind && first_below != changes_.end() &&
               relative::contains(path, first_below->first);
    }

    std::optional<Blob> blob_of(const std::string& path, const Node& node) {
        if (node.is_symlink()) return Blob{&node};
        if (!node.is_file()) return Blob{};
        const std::optional<Content> content = source_.content_of(path, node);
        return content ? std::optional(Blob{&node, *content}) : std::nullopt;
    }

    void write_file(const std::string& path, const Blob& before, const Blob& after) {
        const bool has_both = before.exists() && after.exists();
        const bool has_new_mode = has_both && before.mode() != after.mode();
        const bool has_same_bytes = before.is_symlink() || after.is_symlink()
                                        ? before.text() == after.text()
                                        : before.content.equals(after.content);
        if (has_both && has_same_bytes && !has_new_mode) return;
        if (only_counts_) return write_count(path, before, after);

        const std::string old_name = git_quoted("a/" + relative::join(place_, path));
        const std::string new_name = git_quoted("b/" + relative::join(place_, path));
        line(Colour::bold, fmt::format("diff --git {} {}", old_name, new_name));
        if (!before.exists()) line(Colour::bold, fmt::format("new file mode {}", after.mode()));
        if (!after.exists()) line(Colour::bold, fmt::format("deleted file mode {}", before.mode()));
        if (has_new_mode) {
            line(Colour::bold, fmt::format("old mode {}", before.mode()));
            line(Colour::bold, fmt::format("new mode {}", after.mode()));
        }
        if (has_same_bytes) return;
        if (!before.is_for_line_diff(for_terminal_) || !after.is_for_line_diff(for_terminal_)) {
            write_binary(before, after);
            return;
        }
        // The tab tells a name's spaces from a timestamp's.
        const std::string_view end = old_name.find(' ') == std::string::npos ? "" : "\t";
        line(Colour::bold, before.exists() ? fmt::format("--- {}{}", old_name, end) : "--- /dev/null");
        line(Colour::bold, after.exists() ? fmt::format("+++ {}{}", new_name, end) : "+++ /dev/null");
        const std::string old_text = before.text();
        const std::string new_text = after.text();
        for (const Hunk& hunk : diff_lines(old_text, new_text, parser_.edit_finder())) write_hunk(hunk);
    }

    void write_hunk(const Hunk& hunk) {
        const auto range = [](size_t start, size_t count) {
            return count == 1 ? std::to_string(start + 1)
                              : fmt::format("{},{}", count == 0 ? start : start + 1, count);
        };
        line(Colour::cyan, fmt::format("@@ -{} +{} @@", range(hunk.old_start, hunk.old_count),
                                       range(hunk.new_start, hunk.new_count)));
        for (const auto& [mark, text] : hunk.lines) {
            const bool has_newline = text.ends_with('\n');
            const Colour colour = mark == ' ' ? Colour::plain : mark == '-' ? Colour::red : Colour::green;
            line(colour, mark + std::string(text.substr(0, text.size() - (has_newline ? 1 : 0))));
            if (!has_newline) line(Colour::plain, "\\ No newline at end of file");
        }
    }

    void write_binary(const Blob& before, const Blob& after) {
        if (for_terminal_) {
            line(Colour::yellow, fmt::format("Binary or very long content: {} -> {} bytes",
                                             before.content.size, after.content.size));
            return;
        }
        line(Colour::bold, fmt::format("index {}..{}", before.id(id_length_), after.id(id_length_)));
        line(Colour::bold, "GIT binary patch");
        for (const Blob* side : {&after, &before}) {  // the second serves `git apply --reverse`
            line(Colour::plain, fmt::format("literal {}", side->content.size));
            git_literal_lines(side->content, [&](std::string_view encoded) { line(Colour::plain, encoded); });
            line(Colour::plain, "");
        }
    }

    void remark(const std::string& path, std::string_view text) {
        if (for_terminal_) line(Colour::yellow, fmt::format("# {}: {}", git_quoted(path), text));
    }

    /// All output passes here, so nothing from the sandbox reaches a terminal unescaped.
    void line(Colour colour, std::string_view text) {
        if (for_terminal_) {
            buffer_ += fmt::format("\033[{}m", static_cast<int>(colour));
            for (size_t tab = 0; (tab = text.find('\t')) != std::string_view::npos;
                 text.remove_prefix(tab + 1))
                buffer_ += printable(text.substr(0, tab)) + '\t';
            buffer_ += printable(text) + "\033[0m";
        } else {
            buffer_ += text;
        }
        buffer_ += '\n';
        constexpr size_t full = size_t{64} << 10;
        if (buffer_.size() < full) return;
        write_(buffer_);
        buffer_.clear();
    }

    const Changes& changes_;
    ContentSource& source_;
    bool for_terminal_;
    bool only_counts_;
    const std::function<void(std::string_view)>& write_;
    size_t id_length_;
    std::string place_;
    size_t files_ = 0;
    Count total_;
    std::string buffer_;
    PatchGaps gaps_;
    TextParser parser_;
};

}  // namespace

PatchGaps write_patch(const Changes& changes, const std::vector<std::string>& named, ContentSource& source,
                      PatchStyle style, const std::function<void(std::string_view)>& write, size_t id_length,
                      const std::string& place) {
    if (style == PatchStyle::terminal)
        return {.not_stored = PatchWriter(select_for_viewing(changes, named), source, style, write, id_length)
                                  .run()
                                  .not_stored};
    Selection selection = select(changes, named);
    std::vector<std::string> in_git_folder;
    std::erase_if(selection.chosen, [&](const Changes::value_type& change) {
        const bool is_dropped = is_in_git_folder(change.first) && !contains(named, change.first);
        if (is_dropped) in_git_folder.push_back(change.first);
        return is_dropped;
    });
    std::vector<std::string> without_base;
    for (const auto& [path, change] : selection.chosen) {
        const bool is_shown =
            change.before.is_file() || change.before.is_symlink() || !change.after.is_folder();
        if (change.host_changed && is_shown && !contains(named, path)) without_base.push_back(path);
    }
    for (const std::string& path : without_base) selection.chosen.erase(path);
    PatchGaps gaps = PatchWriter(selection.chosen, source, style, write, id_length, place).run();
    gaps.not_stored.insert(gaps.not_stored.end(), without_base.begin(), without_base.end());
    gaps.without_base = std::move(without_base);
    gaps.held = std::move(selection.held);
    gaps.in_git_folder = std::move(in_git_folder);
    return gaps;
}

}  // namespace agentbox
