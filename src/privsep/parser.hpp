#pragma once

// A parser of hostile bytes runs in a process that can only compute and talk to its parent. The process is a
// fresh start of this binary with an empty environment, so its memory holds no secret. It has one descriptor,
// and no system call that gives another.

#include "core/base/error.hpp"
#include "core/frames.hpp"

namespace agentbox::privsep {

constexpr int link_descriptor = 3;

/// This binary, started afresh under `name` with no environment. It is killed when this ends.
class Child {
public:
    explicit Child(const char* name);
    Child(const Child&) = delete;
    ~Child() { end(); }
    /// Returns the signal that it died of.
    int end();

    Fd link;  ///< leads to its `link_descriptor`

private:
    pid_t pid_ = 0;
};

/// Lets this process map at most `bytes` more than it has now. An allocation past that fails.
void limit_memory(uint64_t bytes);

struct Message {
    std::string bytes;
    bool is_failure = false;  ///< then `bytes` is the text of what the parser threw

    void fields(auto& visit) { visit(bytes, is_failure); }
};
std::string encode(const Message& message);
Message decode(std::string_view bytes);
using Link = MessageStream<Message, encode, decode>;

/// The parser's end of the link. Both calls exit once the parent has hung up.
class Parent {
public:
    explicit Parent(Link& link) : link_(link) {}
    std::string receive() const;
    void send(std::string answer) const;

private:
    Link& link_;
};

/// Define one at namespace scope, which makes its name known to `run_if_parser`.
struct Parser {
    Parser(const char* its_name, void (*its_parse)(const Parent&)) noexcept;

    const char* name;
    void (*parse)(const Parent&);
    const Parser* next;
};

/// In a process that was started under a parser's name: confines it, runs the parser and exits.
void run_if_parser();

/// The process has crashed or was killed.
struct Stopped : Error {
    explicit Stopped(int its_signal);

    int signal;
};

/// A running parser, which ends with this.
class Process {
public:
    explicit Process(const Parser& parser);

    /// A failure shows at the next `receive`.
    void send(std::string request);
    /// The answer is untrusted, and bounded in size and time. Throws what the parser threw, or Stopped.
    std::string receive();

private:
    Child child_;
    Link link_;
};

}  // namespace agentbox::privsep
