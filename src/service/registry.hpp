#pragma once

#include <sys/socket.h>

#include <optional>

#include "service/description.hpp"
#include "sys/fd.hpp"
#include "sys/path.hpp"

namespace agentbox::service {

std::string_view noun_for(Kind kind);
bool is_valid_name(std::string_view name);
void require_valid_name(const Address& address);
/// Who is at the other end. Throws.
ucred peer_of(int socket);

/// The user's private folder of control sockets. A name is taken exactly while its socket is listened at,
/// so a killed process holds none.
class Registry {
public:
    enum class IfMissing { create, leave };

    /// Throws unless the folder is the user's alone.
    explicit Registry(IfMissing if_missing = IfMissing::leave);

    /// Empty if nobody listens there.
    Fd connect(const Address& address) const;
    /// Throws if nobody does.
    Fd reach(const Address& address) const;
    [[noreturn]] void fail_for_absence(const Address& address) const;
    /// Throws if the name is taken.
    Fd listen(const Address& address) const;
    /// For the listener, before it closes.
    void withdraw(const Address& address) const;
    /// Sorted. Some may be dead.
    std::vector<std::string> names(Kind kind) const;

    /// One line on why one ended that nobody stopped, for whoever asks for it next.
    void leave_last_words(const Address& address, std::string_view text) const;
    std::optional<std::string> last_words(const Address& address) const;
    /// Removes what a dead one has left. Returns whether there was anything.
    bool clear_remains(const Address& address) const;

private:
    Fd lock() const;
    bool remove_files(const Address& address) const;

    Path path_;
    Fd folder_;
};

}  // namespace agentbox::service
