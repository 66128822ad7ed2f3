#include "plan/ecosystem.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "policy/bindings.hpp"
#include "policy/data_table.hpp"

namespace agentbox::ecosystems {
namespace {

constexpr EcosystemFile built_in[] = {
#include "ecosystems.inc"
};

// Reading takes a key out of its table, so that a mistyped one is left over.

Words words(DataTable& table, const std::string& key) {
    auto entry = table.values.extract(key);
    return entry ? std::move(entry.mapped()) : Words();
}

std::string word(DataTable& table, const std::string& key) {
    const Words all = words(table, key);
    if (all.size() > 1) fail("an ecosystem's key '{}' takes one string", key);
    return all.empty() ? "" : all.front();
}

void require_all_read(const DataTable& table) {
    if (!table.values.empty()) fail("an ecosystem has the unknown key '{}'", table.values.begin()->first);
    if (!table.tables.empty()) fail("an ecosystem has the unknown table '{}'", table.tables.front().heading);
}

template <typename Item>
std::vector<Item> tables(DataTable& parent, std::string_view heading, Item (*read)(DataTable&)) {
    std::vector<Item> items;
    for (DataTable& table : parent.tables) {
        if (table.heading != heading) continue;
        items.push_back(read(table));
        require_all_read(table);
    }
    std::erase_if(parent.tables, [&](const DataTable& table) { return table.heading == heading; });
    return items;
}

UserSetting read_setting(DataTable& table) {
    return {word(table, "name"),    words(table, "variables"), words(table, "files"),
            word(table, "pattern"), word(table, "except"),     word(table, "separator")};
}

Manager read_manager(DataTable& table) {
    return {word(table, "on_path"), words(table, "needs")};
}

Installation read_installation(DataTable& table) {
    return {word(table, "given_by"), words(table, "folder"), word(table, "variable"), word(table, "holds")};
}

Pointer read_pointer(DataTable& table) {
    return {words(table, "files"), word(table, "pattern"), words(table, "programs")};
}

Interpreter read_interpreter(DataTable& table) {
    return {words(table, "within"), words(table, "holds"), words(table, "lacks"), words(table, "parts"),
            words(table, "hide")};
}

Selection read_selection(DataTable& table) {
    return {words(table, "paths"),  word(table, "skip"),   words(table, "except"), words(table, "matching"),
            words(table, "unless"), word(table, "select"), word(table, "when")};
}

Use read_use(DataTable& table) {
    return {word(table, "file"), word(table, "pattern"), word(table, "witness"), words(table, "keep")};
}

Proof read_proof(DataTable& table) {
    const auto check = static_cast<Check>(
        bind::index_of_choice(word(table, "check"), {"none", "name", "text", "sha256", "sha512", "go.mod"}));
    return {word(table, "file"),  word(table, "pattern"), words(table, "witness"), check,
            words(table, "keep"), word(table, "contents")};
}

Origins read_origins(DataTable& table) {
    return {word(table, "file"), word(table, "pattern"), words(table, "keep")};
}

bool to_is_only_proven(const std::string& shown) {
    if (!shown.empty() && shown != "proven") fail("an ecosystem's shown is '{}', and not 'proven'", shown);
    return !shown.empty();
}

ReadOnlyUse to_read_only_use(const std::string& text) {
    if (text == "always") return ReadOnlyUse::always;
    if (text == "offline") return ReadOnlyUse::offline;
    if (!text.empty()) fail("an ecosystem's read_only is '{}', and not 'always' or 'offline'", text);
    return ReadOnlyUse::never;
}

Cache read_cache(DataTable& table) {
    return {.folder = words(table, "folder"),
            .shared_name = word(table, "shared_name"),
            .holds = word(table, "holds"),
            .variables = words(table, "variables"),
            .parts = words(table, "parts"),
            .environment = words(table, "environment"),
            .read_only = to_read_only_use(word(table, "read_only")),
            .withheld_by = words(table, "withheld_by"),
            .capital_mark = word(table, "capital_mark"),
            .linked = words(table, "linked"),
            .pooled = words(table, "pooled"),
            .digests = word(table, "digests"),
            .lockfiles = words(table, "lockfiles"),
            .private_entries = tables(table, "private", read_selection),
            .public_entries = tables(table, "public", read_selection),
            .uses = tables(table, "use", read_use),
            .origins = tables(table, "origins", read_origins),
            .is_only_proven = to_is_only_proven(word(table, "shown")),
            .downloads = word(table, "downloads"),
            .needs_marker = word(table, "needs_marker") == "true",
            .proofs = tables(table, "proof", read_proof)};
}

}  // namespace

std::span<const EcosystemFile> ecosystem_files() {
    return built_in;
}

Ecosystem parse_ecosystem(const EcosystemFile& file) {
    DataTable top = parse_data(file.text);
    top.values.erase("markers");  // the build has read them
    const Words lenders = words(top, "settings_from");
    Ecosystem ecosystem{tables(top, "setting", read_setting),           tables(top, "manager", read_manager),
                        tables(top, "installation", read_installation), tables(top, "pointer", read_pointer),
                        tables(top, "interpreter", read_interpreter),   tables(top, "cache", read_cache)};
    require_all_read(top);
    for (const std::string& name : lenders) {
        const auto* lender = std::ranges::find(built_in, name, &EcosystemFile::name);
        if (lender == std::end(built_in)) fail("there is no ecosystem '{}' to take settings from", name);
        for (UserSetting& setting : parse_ecosystem(*lender).settings)
            ecosystem.settings.push_back(std::move(setting));
    }
    return ecosystem;
}

}  // namespace agentbox::ecosystems
