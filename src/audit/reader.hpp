#pragma once

#include <functional>

#include "audit/chain.hpp"
#include "audit/folder.hpp"

namespace agentbox::audit {

/// The log as it was at one moment. Runs can go on writing while it is read.
class LogReader {
public:
    /// A log that does not exist is empty. Throws.
    explicit LogReader(const Host& host);

    ChainReport verify(const std::optional<Head>& kept_head) const;
    /// Each line without its newline, until `visit` gives false.
    void newest_first(const std::function<bool(std::string_view)>& visit) const;

private:
    std::vector<LogFile> files_;  ///< oldest first
};

}  // namespace agentbox::audit
