#pragma once

#include <optional>

#include "core/base/fd.hpp"
#include "core/base/path.hpp"
#include "host/peer.hpp"
#include "service/control/description.hpp"

namespace agentbox::service {

std::string_view noun_for(Kind kind);
bool is_valid_name(std::string_view name);
void require_valid_name(const Address& address);

/// The user's private folder of control sockets. A name is taken exactly while its socket is listened at,
/// so a killed process holds none.
class Registry {
public:
    enum class IfMissing { create, leave };

    /// Throws unless the folder is the user's alone.
    explicit Registry(IfMissing if_missing = IfMissing::leave);

    /// Empty if nobody listens there. Throws if it is no supervisor of ours that does.
    Fd connect(const Address& address) const;
    /// Throws if nobody does.
    Fd reach(const Address& address) const;
    [[noreturn]] void fail_for_absence(const Address& address) const;
    /// Throws if the name is taken.
    Fd listen(const Address& address) const;
    /// For the listener, before it closes.
    void withdraw(const Address& address, int last_words) const;
    /// Sorted. Some may be dead.
    std::vector<std::string> names(Kind kind) const;

    /// For the listener: a file for lines on why it ended if nobody stopped it, and on what became of its
    /// changes. It is locked for as long as the listener or a watchdog of its holds it.
    Fd open_last_words(const Address& address) const;
    /// As one line. After a kill, this waits for the watchdogs.
    std::optional<std::string> last_words(const Address& address) const;
    /// Removes what a dead one has left. Returns whether there was anything.
    bool clear_remains(const Address& address) const;
    /// For other records that no sandbox may touch. It is made if it is missing. Throws.
    Fd open_subfolder(const std::string& name) const;

private:
    Fd lock() const;
    bool remove_files(const Address& address) const;

    Path path_;
    Fd folder_;
};

}  // namespace agentbox::service
