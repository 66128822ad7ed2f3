#pragma once

// A prepared guest kernel is a folder: `manifest`, `kernel`, and `modules/`.

#include "host/host.hpp"

namespace agentbox::kernel {

/// Only root writes there, so a kernel can follow it unasked. Any other folder may be a sandbox's to write.
constexpr const char* boot_folder = "/boot";

/// Where a kernel came from, and so where its successor will.
struct Origin {
    enum class Kind { unrecorded, files, installed, package };
    Kind kind = Kind::unrecorded;
    std::string package;
    std::string version;  ///< of the package; may be empty
};

/// What a virtual machine needs from a distribution's kernel.
struct Contents {
    struct Module {
        std::string name;
        std::string bytes;
    };
    std::string release;
    std::string image;
    std::vector<Module> modules;  ///< in the order of loading
    Origin origin;
};

struct Prepared {
    Path place;  ///< the folder, or the bare kernel that microvm.kernel names
    std::string release;
    Path image;
    std::vector<Path> modules;  ///< in the order of loading
    Origin origin;
};

/// An empty folder beside a kernel's, to work in. Its lock lets each writer clear what a killed one left.
class Staging {
public:
    Staging(const Path& folder, bool is_shared);
    Staging(const Staging&) = delete;
    ~Staging();

    const Path path;

private:
    Fd lock_;
};

/// Throws if a user besides the caller and root could have written `path`, or if it is a symlink, by which
/// any file of the caller's could be put before the guest.
void require_trusted(const Path& path);

Path user_folder(const Host& host);
Path system_folder();

/// Nothing if there is no such folder. Throws at one that is damaged, or of a later format.
std::optional<Prepared> open_prepared(const Path& folder);
/// The one that `setting` names; if that is empty the user's, or else the system's. Throws with the remedy.
Prepared choose(const Host& host, const std::string& setting, const Path& workspace);

/// Throws unless `install` could write there, so that a mistake shows before the download.
void check_destination(const Path& folder);
/// Replaces the folder in one step. `is_shared` lets every user read it.
Prepared install(const Contents& contents, const Path& folder, bool is_shared);
/// False if there was none.
bool remove(const Path& folder);

}  // namespace agentbox::kernel
