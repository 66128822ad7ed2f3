#pragma once

#include "git/objects.hpp"
#include "workspace/apply.hpp"

namespace agentbox {

/// A file as a commit or an index would have git write it.
struct CarriedFile {
    std::string path;  ///< from the top of the working tree
    git::ObjectId blob;
    bool is_symlink = false;
    std::string carrier = "the index";  ///< or "commit" or "tree", with the start of its id
};

/// What the commits that the host lacks add or change, and the trees that new tags or the `named` ids lead
/// to. `objects` are the changes in the git folder's "objects", by their paths there. They are hostile, so
/// git reads them in a read-only sandbox of its own, and checks each against its id. Throws, with the reason,
/// if it cannot vouch for them all.
std::vector<CarriedFile> files_in_new_commits(const Changes& objects, const std::set<git::ObjectId>& named,
                                              ContentSource& source, const Path& working_tree,
                                              const Path& git_folder, size_t id_length, const Host& host);

}  // namespace agentbox
