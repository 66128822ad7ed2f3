#pragma once

#include "workspace/records.hpp"
#include "workspace/tree.hpp"

namespace agentbox {

/// The temporary marks that an apply leaves on its destination: staged files, and read-only folders opened
/// for writing. Each is written down before it is made, so that it can be undone after a kill.
class Journal {
public:
    static constexpr const char* file_name = "journal";

    /// Keeps its file in `folder`, and first undoes what an earlier one there left.
    /// Without a folder, it lasts only as long as this process.
    explicit Journal(const Tree& destination, std::optional<int> folder = std::nullopt);
    Journal(const Journal&) = delete;
    ~Journal();

    /// Whether it outlasts a kill.
    bool is_on_disk() const { return folder_.has_value(); }
    /// An unused name in `folder`, which is removed in the end unless it has been renamed.
    std::string reserve_name(const std::string& folder);
    /// Promises that `folder` ends with `mode`, whatever it is given meanwhile.
    void promise_mode(const std::string& folder, mode_t mode);
    /// Gives the owner `access` to a folder for now, and a way through those above it.
    void open_up(const std::string& folder, mode_t access);
    /// The folder's real mode, if it has another for now.
    std::optional<mode_t> promised_mode(const std::string& folder) const;

    /// Removes the staged names and keeps the promises. Throws.
    void settle();

private:
    void remember(const JournalRecord& record);
    void write_down(const JournalRecord& record);

    const Tree& destination_;
    std::optional<int> folder_;
    Fd file_;
    std::vector<std::string> staged_;
    std::map<std::string, mode_t> modes_;
};

}  // namespace agentbox
