#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentbox::gate {

struct Substitution {
    std::string hidden;  ///< printable ASCII
    std::string shown;
    bool operator==(const Substitution&) const = default;
};
using Substitutions = std::vector<Substitution>;

/// A secret as it is, in lower case, percent-encoded, escaped for JSON, and at each offset inside base64.
Substitutions forms_of(const std::string& secret, const std::string& placeholder);

/// Replaces secrets in a stream, wherever the pieces are cut.
class Scrubber {
public:
    /// With `kept`, a replacement is cut or padded to the size of what it hides, for a stream whose length
    /// has been announced.
    enum class Length { free, kept };

    /// `substitutions` may change between calls.
    explicit Scrubber(const Substitutions& substitutions, Length length = Length::free)
        : substitutions_(substitutions), length_(length) {}

    /// What can be passed on so far.
    std::string feed(std::string_view bytes);
    /// The rest, with `last_bytes` added. The scrubber can then start anew.
    std::string finish(std::string_view last_bytes = {});

private:
    std::string release(size_t settled);

    const Substitutions& substitutions_;
    Length length_;
    std::string pending_;
};

}  // namespace agentbox::gate
