#pragma once

#include <map>

#include "gate/shared/messages.hpp"
#include "host/host.hpp"

namespace agentbox::gate {

/// The real tokens of one login. They are files in STATE/logins/HOME/LOGIN, which no sandbox is shown and
/// all runs with that --home share:
///
///   ID.json       the tokens behind the placeholders with this id
///   shared.json   which of those a new HOME starts with, and the file that it gets
///
/// Without a --home they stay in memory. The functions throw.
class LoginStore {
public:
    LoginStore(const Login& login, const std::string& home, const Host& host);

    std::optional<LoginTokens> read(const std::string& id) const;
    std::vector<std::string> ids() const;
    /// If this throws, they are still kept for as long as the run lasts.
    void save(const LoginTokens& tokens);
    void forget(const std::string& id);

    /// Never waits. False while this run or another has the lock.
    bool try_lock();
    void unlock();

    void share(const std::string& id, const std::string& contents) const;
    /// Nothing if no login is shared, or if that one has ended.
    std::optional<std::string> shared_contents() const;

private:
    const Login& login_;
    std::optional<Path> folder_;
    std::map<std::string, LoginTokens> unsaved_;  ///< by id
    bool is_locked_ = false;
    Fd lock_;
};

}  // namespace agentbox::gate
