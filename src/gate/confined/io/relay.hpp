#pragma once

#include "gate/confined/io/stream.hpp"
#include "sys/files.hpp"

namespace agentbox::gate {

/// A few pipes, through which the kernel moves bytes between sockets without copying them.
/// A connection borrows one only while it has bytes under way.
class PipePool {
public:
    /// Nothing if all are lent.
    std::optional<Pipe> borrow();
    /// A pipe that may still hold bytes is not lent again.
    void give_back(Pipe pipe, bool is_empty);

private:
    std::vector<Pipe> idle_;
    size_t lent_ = 0;
};

/// Passes everything from one stream to the other, and then its end.
Task<> pump(PipePool& pipes, Stream& from, Stream& to);
/// Pumps both ways until both have ended.
Task<> relay(Session& session, PipePool& pipes, Stream& one, Stream& other);

}  // namespace agentbox::gate
