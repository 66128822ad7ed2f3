// A command's errors, as `agentbox sh` reads them for the paths that it could not use.

#include "service/command/file_errors.hpp"

#include "target.hpp"

namespace agentbox::fuzz {
namespace {

void check_file_errors(std::string_view input) {
    service::ComplaintFinder whole;
    service::ComplaintFinder in_pieces;
    whole.add(input);
    for (const std::string_view piece : cut_up(input)) in_pieces.add(piece);
    const std::vector<std::string> lines = whole.take();
    require(lines == in_pieces.take(), "the cuts make no difference");
    for (const std::string& line : lines) {
        const auto error = service::parse_file_error(line);
        require(error && !error->path.empty() && holds(line, error->path), "each line names its path");
    }
}

const Target file_errors("file_errors", check_file_errors);

}  // namespace
}  // namespace agentbox::fuzz
