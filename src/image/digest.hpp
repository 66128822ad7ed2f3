#pragma once

#include <memory>

#include "image/entry.hpp"

struct SHA256state_st;

namespace agentbox::image {

/// Hashes bytes on their way through.
class Digester {
public:
    Digester();
    ~Digester();

    void add(std::string_view bytes);
    /// The same chunks as `source` gives, each added here.
    Chunks watching(Chunks source);
    /// As "sha256:" and 64 digits. Call it once.
    std::string finish();

private:
    std::unique_ptr<SHA256state_st> state_;
};

std::string digest_of(std::string_view bytes);
/// Throws unless `text` has the form that `finish` gives. It is then safe in a path.
void require_digest_form(std::string_view text);
/// Throws unless they are equal.
void require_digest(std::string_view found, std::string_view expected, std::string_view what);

}  // namespace agentbox::image
