#include "service/command/file_errors.hpp"

#include <algorithm>
#include <set>

#include "core/base/error.hpp"
#include "plan/resolve.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "trace/advisor.hpp"
#include "trace/file_reach.hpp"

namespace agentbox::service {
namespace {

constexpr size_t longest_line = 1000;
constexpr size_t most_lines = 8;
constexpr size_t most_explained = 3;  // each costs a few plans
constexpr size_t npos = std::string_view::npos;

struct Phrase {
    std::string_view text;  ///< without its first letter, whose case varies
    Use use;
};
// A mount point that is removed or replaced is busy. The last is what dash says of a missing folder.
constexpr Phrase phrases[] = {{"ead-only file system", Use::write},
                              {"evice or resource busy", Use::write},
                              {"o such file or directory", Use::read},
                              {"ermission denied", Use::read},
                              {"irectory nonexistent", Use::read}};
constexpr std::pair<std::string_view, std::string_view> quotes[] = {{"'", "'"}, {"‘", "’"}, {"\"", "\""}};

std::string_view path_in(std::string_view line, size_t phrase_at) {
    for (const auto& [opening, closing] : quotes) {
        const size_t end = line.rfind(closing);
        const size_t start = end == npos ? npos : line.substr(0, end).rfind(opening);
        if (start != npos) return line.substr(0, end).substr(start + opening.size());
    }
    const size_t end = line.substr(0, phrase_at).rfind(": ");
    if (end == npos) return {};
    line = line.substr(0, end);
    if (const size_t colon = line.rfind(": "); colon != npos) line.remove_prefix(colon + 2);
    if (line.starts_with('/')) return line;
    const size_t space = line.find(" /");
    return line.substr((space != npos ? space : line.rfind(' ')) + 1);
}

/// What a command could not use, by its names on the host and inside.
struct Obstacle {
    Path on_host;
    Path inside;
    Use use;
    std::string_view state;
};

Path home_inside(const Plan& plan) {
    constexpr std::string_view key = "HOME=";
    for (const std::string_view variable : plan.environment) {
        if (variable.starts_with(key)) return Path(variable.substr(key.size()));
    }
    return {};
}

std::optional<Obstacle> find_obstacle(Path inside, Use use, const SandboxFacts& sandbox) {
    const Host& host = sandbox.host;
    const InsideFiles files(sandbox.plan, *host.files);
    const Place place = files.place_of(inside);
    const Path home = home_inside(sandbox.plan);
    const bool is_in_home = !home.is_root() && home.contains(inside);
    Path on_host = place.host_path.value_or(is_in_home ? inside.rebased(home, host.home) : inside);
    const bool is_new = !resolve(*host.files, on_host.str()).exists();
    if (is_new) {  // which takes a folder to write to
        on_host = on_host.parent();
        inside = inside.parent();
    }
    const Resolved real = resolve(*host.files, on_host.str());
    if (!real.exists() || is_kernel_path(real.path)) return std::nullopt;
    const auto found = [&](Use wanted) { return reach(sandbox.plan, host, inside.str(), real.path, wanted); };
    switch (found(use)) {
        case Reach::absent: return Obstacle{on_host, inside, use, "is outside the sandbox"};
        case Reach::masked: return Obstacle{on_host, inside, use, "is hidden from the sandbox"};
        case Reach::walled_off:
            return Obstacle{on_host, inside, use,
                            use == Use::write ? "is read-only in the sandbox" : "is outside the sandbox"};
        case Reach::another_file:
            if (use != Use::write) return std::nullopt;
            return Obstacle{on_host, inside, use, "is outside the sandbox"};
        default: return std::nullopt;
    }
}

}  // namespace

std::optional<FileError> parse_file_error(std::string_view line) {
    for (const Phrase& phrase : phrases) {
        const size_t at = line.find(phrase.text);
        if (at == npos) continue;
        const std::string_view path = path_in(line, at);
        if (path.empty() || path.find('\0') != npos) return std::nullopt;
        return FileError{std::string(path), phrase.use};
    }
    return std::nullopt;
}

void ComplaintFinder::add(std::string_view bytes) {
    while (!bytes.empty()) {
        const size_t end = bytes.find('\n');
        unfinished_ += bytes.substr(0, std::min(end, longest_line - unfinished_.size()));
        if (end == npos) return;
        bytes.remove_prefix(end + 1);
        if (parse_file_error(unfinished_) && !contains(lines_, unfinished_)) lines_.push_back(unfinished_);
        if (lines_.size() > most_lines) lines_.pop_front();
        unfinished_.clear();
    }
}

std::vector<std::string> ComplaintFinder::take() {
    const std::deque<std::string> lines = std::exchange(lines_, {});
    return {lines.begin(), lines.end()};
}

bool explain_file_errors(const std::vector<std::string>& lines, const Path& folder,
                         const SandboxFacts& sandbox, Result& result) try {
    std::optional<Advisor> advisor;
    std::set<Path> explained;
    bool has_write = false;
    for (const std::string& line : lines) {
        const std::optional<FileError> error = parse_file_error(line);
        if (!error || explained.size() == most_explained) continue;
        auto obstacle = find_obstacle(folder / error->path, error->use, sandbox);
        // Landlock refuses a write with the words that it has for a read.
        if (!obstacle && !sandbox.plan.abilities.has_namespaces && line.find("ermission denied") != npos)
            obstacle = find_obstacle(folder / error->path, Use::write, sandbox);
        if (!obstacle || !explained.insert(obstacle->on_host).second) continue;
        if (!advisor) advisor.emplace(sandbox.policy, sandbox.host, sandbox.additions);
        const std::string hint = advisor->for_file(obstacle->on_host, obstacle->inside, obstacle->use).hint();
        notice(fmt::format("{} {}; {}{}", obstacle->on_host, obstacle->state,
                           hint.starts_with("--") ? "allow it with " : "", hint));
        result.denials.add({"file", obstacle->on_host.str(), 1, hint});
        has_write |= obstacle->use == Use::write;
    }
    return has_write;
} catch (const Error&) {
    return false;  // the command's own words stand
}

}  // namespace agentbox::service
