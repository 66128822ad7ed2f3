// The audit log: checking and listing one that was edited, and keeping secrets
// out of it.

#include <boost/json.hpp>

#include "audit/listing.hpp"
#include "audit/redactor.hpp"
#include "sys/text.hpp"
#include "target.hpp"

namespace agentbox::audit {
namespace {

using namespace fuzz;
namespace json = boost::json;

/// A state folder that lasts as long as this process.
class ScratchLog {
public:
    ScratchLog() {
        host_.caller = {geteuid(), getegid()};
        host_.own.state = Path("/tmp") / ("agentbox-fuzz-" + random_name(10));
        make_private_directories(host_.own.state);
        file_ =
            open_at(AT_FDCWD, (host_.own.state / current_file).str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
    }
    ~ScratchLog() { remove_tree(AT_FDCWD, host_.own.state.str()); }

    LogReader holding(std::string_view text) const {
        require(pwrite(file_.get(), text.data(), text.size(), 0) == std::ssize(text) &&
                    ftruncate(file_.get(), std::ssize(text)) == 0,
                "the log can be written");
        return LogReader(host_);
    }

private:
    Host host_;
    Fd file_;
};

LogReader log_of(std::string_view text) {
    static const ScratchLog scratch;
    return scratch.holding(text);
}

void require_harmless(const std::string& shown, Form form) {
    json::error_code error;
    json::parse_options options;
    options.max_depth = 64;
    if (form == Form::json) json::parse(shown, error, {}, options);
    require(!error, "--json prints JSON");
    require(!any_of(shown, [](unsigned char byte) { return byte < ' ' && byte != '\n'; }),
            "no control character reaches a terminal");
}

/// Each line of the input that ends in a brace gets valid links, which random
/// edits would never keep.
std::string with_links(std::string_view input) {
    const std::string links = fmt::format(R"(,"seq":1,"prev":"{0}","hash":"{0}"}})", Head().hash);
    std::string text;
    for (const std::string_view line : split(input, '\n'))
        text += line.ends_with('}') ? fmt::format("{}{}\n", line.substr(0, line.size() - 1), links)
                                    : std::string(line);
    return text;
}

void check_listing(std::string_view input) {
    const LogReader log = log_of(with_links(input));
    for (const Form form : {Form::text, Form::json}) {
        require_harmless(describe(log.verify(Head::parse(input)), form), form);
        require_harmless(list_runs(log, 10, form), form);
        if (const auto shown = accepted([&] { return show_run(log, "last", form); }))
            require_harmless(*shown, form);
    }
}

/// Where to edit, in two bytes; how many bytes to remove there, in one; and
/// what to put in their place.
void check_chain(std::string_view input) {
    if (input.size() < 3) return;
    const std::string_view inserted = input.substr(3);
    Head head;
    std::string text;
    for (const std::string& note : {std::string("first"), valid_utf8(inserted), std::string("last")})
        text += seal({.name = "note", .members = json::serialize(json::object{{"text", note}}), .time = {}},
                     head);
    const ChainReport intact = log_of(text).verify(head);
    require(intact.problems.empty() && intact.records == 3, "a log verifies whatever its records hold");

    const size_t at =
        (static_cast<uint8_t>(input[0]) * size_t{256} + static_cast<uint8_t>(input[1])) % text.size();
    const std::string edited = std::string(text).replace(at, static_cast<uint8_t>(input[2]), inserted);
    const ChainReport report = log_of(edited).verify(head);
    if (!report.problems.empty()) return;
    // An editor's line ends and a torn tail are tolerated, but no record may
    // differ.
    require(report.records == 3, "an added record is noticed");
    for (const std::string_view line : split(text, '\n'))
        require(holds(edited, line), "an edited record is noticed");
}

/// The secret is on the first line. A byte 0xff in the rest stands for it.
void check_redactor(std::string_view input) {
    constexpr size_t shortest_secret = 4;
    const std::string_view secret = trim(take_line(input).substr(0, 64));
    // Brackets could come from the marker itself.
    if (secret.size() < shortest_secret || secret.find_first_of("[]") != std::string_view::npos ||
        holds("secret:login", secret) || holds("secret:N", secret))
        return;
    Redactor redactor;
    redactor.learn("N", secret);
    std::string text;
    for (const char& byte : input) text += byte == '\xff' ? secret : std::string_view(&byte, 1);
    require(!holds(redactor.redact(text), secret), "a secret never reaches the log");
}

const Target audit_listing("audit_listing", check_listing);
const Target audit_chain("audit_chain", check_chain);
const Target audit_redactor("audit_redactor", check_redactor);

}  // namespace
}  // namespace agentbox::audit
