#pragma once

// Which of a project's files hold credentials, and what a sandbox sees of them.

#include "host/host.hpp"

namespace agentbox {

/// Stands for each value that is hidden.
constexpr std::string_view mask_placeholder = "hidden-by-agentbox";

/// By its name and that of its folder. It is quick, since every file of a project comes here.
bool may_be_secret(std::string_view folder, std::string_view name);
/// The same, or it is code or settings where people paste a token.
bool may_need_mask(std::string_view folder, std::string_view name);

/// What to show of `file`, which the project knows as `name`. Nothing if it needs no mask. A file that is
/// made for secrets gets one even while it holds none, since the user may add one during the run.
std::optional<std::string> mask_content(const FileView& files, const Path& name, const Path& file);

bool hides_only_comments(std::string_view real, std::string_view shown);

/// What the host's file should become, if it holds `real`, the command saw `shown`, and left `written`.
/// Whatever the command could not see, and did not replace, is put back.
std::string unmask(const Path& file, std::string_view real, std::string_view shown, std::string_view written);

}  // namespace agentbox
