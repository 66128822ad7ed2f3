#pragma once

// The ways in which a file of the host's system gets into a sandbox.

#include <functional>

#include "plan/draft.hpp"

namespace agentbox {

/// By a mount, which costs as much as several copies, or by a link if its target is shown already.
void show_system_path(Draft& draft, const Path& path);

/// The text of a small file that every user may read.
std::optional<std::string> read_public_file(const Draft& draft, const Resolved& file);

using TextFilter = std::function<std::string(std::string_view)>;
/// By a copy, of what `filter` leaves. Without mounts, the file itself if the filter leaves all of it.
void copy_system_file(Draft& draft, const Path& path, const TextFilter& filter = {});
/// The same for each file of a folder whose name matches one of `patterns`.
void copy_system_files(Draft& draft, const Path& folder, std::initializer_list<std::string_view> patterns,
                       const TextFilter& filter = {});

/// Whether it speaks of a password or the like, or holds a token or a URL with a user.
bool may_hold_credential(std::string_view text);
/// Each URL loses its user, password, query and tokens.
std::string without_secret_url_parts(std::string_view text);
/// The lines that `keeps`, which sees each without the space around it.
std::string filter_lines(std::string_view text, const std::function<bool(std::string_view)>& keeps);

// For plan_etc.
/// `is_in_etc` tells, without a look-up, whether a name may be in /etc.
void show_package_database(Draft& draft, const std::function<bool(std::string_view)>& is_in_etc);
void show_ssh_configuration(Draft& draft);
/// After all that they may point at is shown.
void pass_system_variables(Draft& draft);

}  // namespace agentbox
