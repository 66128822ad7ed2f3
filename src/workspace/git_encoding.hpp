#pragma once

// The encodings in git's patch format, as git-diff(1) and git's apply.c define them.

#include "workspace/content.hpp"

namespace agentbox {

/// The name as it is if it is plain, else in double quotes with C escapes.
std::string git_quoted(std::string_view name);

/// The id that git gives these bytes. It refuses a binary patch without the ids of both sides.
std::string git_blob_id(const Content& content, size_t id_length);

/// The lines of a "literal" block, without newlines: deflated, then in base 85.
void git_literal_lines(const Content& content, const std::function<void(std::string_view)>& write_line);

}  // namespace agentbox
