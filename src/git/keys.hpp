#pragma once

// What git's settings mean to a sandbox: which hold credentials, and which are safe to take back from it.

#include "git/config.hpp"

namespace agentbox::git {

/// `text` without the user and password of each URL in it. An ssh URL keeps a user that has no password.
std::string without_url_credentials(std::string_view text);

/// Whether git itself, or git-lfs, defines the key's section.
bool is_gits_own(const Key& key);
/// The setting as a sandbox may see it, if it may.
std::optional<Setting> without_credentials(Setting setting);
/// A whole file as a sandbox may see it. It is the same text if nothing had to go.
std::string config_without_credentials(std::string_view text);
/// Whether some of what has to go is a credential itself, and not only the means to get one.
bool holds_credentials(std::string_view text);
bool asks_for_signing(const Setting& setting);

/// Any value of it only changes how git shows or stores things.
bool is_plain_preference(const Key& key);
/// Whether giving `key` these values can neither run a program nor redirect what `before` set up.
bool is_harmless(const Key& key, const std::vector<Value>& values, const Values& before, const Values& after);

}  // namespace agentbox::git
