// Git's files and dotenv files, which a project supplies and a command writes.

#include "git/index.hpp"
#include "git/keys.hpp"
#include "plan/dotenv.hpp"
#include "target.hpp"

namespace agentbox::fuzz {
namespace {

git::Values with_sections(git::Values values) {
    std::erase_if(values,
                  [](const auto& entry) { return entry.first.section.empty() && !entry.first.subsection; });
    return values;
}

void check_config(std::string_view text) {
    const git::Config config(text);
    const git::Config again(git::format(config.settings));
    require(again.is_valid && again.values() == with_sections(config.values()),
            "a configuration reads back as it is written");
    git::with_values(std::string(text), {{{"branch", "a", "merge"}, {"x"}}, {{"core", {}, "bare"}, {}}});
    git::config_without_credentials(text);
}

void check_index(std::string_view bytes) {
    for (const size_t length : {git::sha1_length, git::sha256_length}) {
        const auto rest = git::read_index(bytes, length, [&](const git::IndexEntry& entry) {
            require(entry.raw_id.size() * 2 == length && !holds(entry.path, {"\0", 1}), "an entry is whole");
            return true;
        });
        const auto shared = rest ? git::shared_index_name(*rest, length) : std::nullopt;
        require(!shared || !holds(*shared, "/"), "a shared index lies beside its index");
        git::find_in_tree(bytes, "a", length);
    }
    git::linked_objects(bytes, "parent");
}

std::vector<std::string> sample_indexes() {
    using namespace std::string_literals;
    const std::string entry = std::string(60, '\1') + "\0\1"s;
    return {"DIRC\0\0\0\2\0\0\0\1"s + entry + "a\0link\0\0\0\x14"s + std::string(40, '\2'),
            "DIRC\0\0\0\4\0\0\0\2"s + entry + "\0a\0"s + entry + "\1b\0\0\0\0"s};
}

void check_dotenv(std::string_view text) {
    const std::string real = std::string(text) + "\nAPI_SECRET=hunter2hunter2\n";
    const std::string shown = dotenv::with_placeholders(real);
    // A quote that was left open takes our line into its value, and a public value is shown whole.
    require(!holds(shown, "hunter2") || holds(text, "hunter2") ||
                text.find_first_of("\"'`") != std::string_view::npos || holds(text, "-----BEGIN"),
            "a secret's value is not shown");
    dotenv::with_values(real, shown);
}

const Target git_config("git_config", check_config);
const Target git_index("git_index", check_index, sample_indexes);
const Target dotenv_file("dotenv", check_dotenv);

}  // namespace
}  // namespace agentbox::fuzz
