// A variable that is not passed on can change a result and leave no trace. So one that the command's own text
// mentions is named, with the flag that passes it.

#include <climits>
#include <set>

#include "audit/argument_secrets.hpp"
#include "covers/covers.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox {
namespace {

/// They describe the caller's session, which the sandbox is not part of.
constexpr std::string_view session_variables[] = {
    "_",       "SHELL",    "SHLVL", "OLDPWD", "TMP",    "TEMP",    "TMPDIR",  "HOSTNAME", "MAIL",
    "PS[0-4]", "*DISPLAY", "XDG_*", "SSH_*",  "DBUS_*", "*_PROXY", "*_proxy", "AGENTBOX*"};

/// Where these programs find the commands that they run.
constexpr std::pair<std::string_view, std::string_view> task_files[] = {
    {"make", "Makefile"},    {"npm", "package.json"},     {"pnpm", "package.json"}, {"yarn", "package.json"},
    {"bun", "package.json"}, {"just", "justfile"},        {"tox", "tox.ini"},       {"pytest", "conftest.py"},
    {"cargo", "build.rs"},   {"cmake", "CMakeLists.txt"}, {"rake", "Rakefile"}};

bool is_name_character(char c) {
    return c != '-' && is_word_character(c);
}

/// As in $NAME, ${NAME}, $(NAME), env["NAME"], env.NAME or make's NAME ?=, and not as a word of prose.
bool is_looked_up(std::string_view before, std::string_view after) {
    constexpr std::string_view openings[] = {"$",  "{",    "$(",        "(\"",    "('",     "[\"",
                                             "['", "env.", "printenv ", "ifdef ", "ifndef "};
    return any_of(openings, [&](std::string_view opening) { return before.ends_with(opening); }) ||
           after.starts_with(" ?=");
}

class WithheldVariables final : public Observer {
public:
    explicit WithheldVariables(const Host& host) : host_(host) {}

    void prepare(const Plan& plan) override { plan_ = &plan; }

    void begin(const protocol::Spawn& command) override {
        std::set<std::string_view> withheld;
        for (const auto& [name, value] : host_.environment) {
            if (!value.empty() && !matches_any(session_variables, name) && !told_.contains(name))
                withheld.insert(name);
        }
        for (const std::string_view entry : command.environment)
            withheld.erase(entry.substr(0, entry.find('=')));
        if (withheld.empty()) return;

        std::set<std::string> names;
        for (const std::string& whole : texts_of(command)) {
            const std::string_view text = whole;
            for_each_run(text, is_name_character, [&](std::string_view word) {
                if (withheld.contains(word) &&
                    is_looked_up({text.begin(), word.begin()}, {word.end(), text.end()}))
                    names.emplace(word);
            });
        }
        if (names.empty()) return;
        // The command's author chooses the names, and must not get us to recommend handing over a secret.
        std::vector<std::string> flags;
        for (const auto& [name, value] : host_.environment) {
            if (!names.contains(name)) continue;
            const bool is_secret = audit::sounds_secret(name) || holds_known_token(value);
            flags.push_back(is_secret ? fmt::format("--secret {}@HOST", name) : "-e " + name);
        }
        notice(fmt::format("the command refers to {}, which it does not inherit from you; add {}",
                           fmt::join(names, ", "), fmt::join(flags, " ")));
        told_.merge(names);
    }

private:
    /// The arguments, and the project's files that their first words name.
    std::vector<std::string> texts_of(const protocol::Spawn& command) const {
        constexpr size_t most_words = 16;
        std::vector<std::string> texts = command.arguments;
        const WorkspacePlan& workspace = plan_->workspace;
        const Path start(command.folder);
        if (workspace.mode == WorkspaceMode::empty || !workspace.inside_path.contains(start)) return texts;
        const Path folder = start.rebased(workspace.inside_path, workspace.host_path);
        std::vector<std::string_view> words;
        for (const std::string& argument : command.arguments)
            std::ranges::copy(split(argument, ' '), std::back_inserter(words));
        words.resize(std::min(words.size(), most_words));
        for (std::string_view word : words) {
            const auto* task =
                std::ranges::find(task_files, word, [](const auto& each) { return each.first; });
            if (task != std::end(task_files)) word = task->second;
            const Path file = folder / word;
            const auto hides_it = [&](const Path& masked) { return masked.contains(file); };
            // Opening a FIFO would release its writer, and then break its pipe.
            if (word.size() <= NAME_MAX && workspace.host_path.contains(file) &&
                !any_of(workspace.masked, hides_it) && host_.files->info(file).kind == FileKind::file)
                texts.push_back(host_.files->read_start(file).value_or(""));
        }
        return texts;
    }

    const Host& host_;
    const Plan* plan_ = nullptr;
    std::set<std::string> told_;
};

}  // namespace

std::unique_ptr<Observer> make_withheld_variable_reporter(const Host& host) {
    return std::make_unique<WithheldVariables>(host);
}

}  // namespace agentbox
