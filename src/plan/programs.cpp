#include "plan/programs.hpp"

#include <elf.h>

#include <cstring>

#include "sys/text.hpp"

namespace agentbox {
namespace {

template <typename Header>
std::optional<Header> header_at(std::string_view bytes, uint64_t offset) {
    if (offset > bytes.size() || bytes.size() - offset < sizeof(Header)) return std::nullopt;
    Header header;
    std::memcpy(&header, bytes.data() + offset, sizeof header);
    return header;
}

Interpreter loader_of(std::string_view start) {
    const auto file = header_at<Elf64_Ehdr>(start, 0);
    if (!file || file->e_ident[EI_CLASS] != ELFCLASS64) return {};  // seccomp ends any other
    for (uint64_t index = 0; index < file->e_phnum; ++index) {
        const auto segment = header_at<Elf64_Phdr>(start, file->e_phoff + index * sizeof(Elf64_Phdr));
        if (!segment) return {Interpreter::Kind::unseen_loader};
        if (segment->p_type != PT_INTERP) continue;
        const size_t end = start.find('\0', segment->p_offset);
        if (end == std::string_view::npos) return {Interpreter::Kind::unseen_loader};
        return {Interpreter::Kind::loader, std::string(start.substr(0, end).substr(segment->p_offset))};
    }
    return {};
}

}  // namespace

Interpreter interpreter_of(std::string_view start) {
    if (start.starts_with(ELFMAG)) return loader_of(start);
    if (!start.starts_with("#!")) return {};
    constexpr size_t longest_line = 256;  // the kernel's
    std::string_view line = start.substr(2, longest_line);
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    line = line.substr(0, line.find_first_of(std::string_view(" \t\n\0", 4)));
    return line.empty() ? Interpreter() : Interpreter{Interpreter::Kind::script, std::string(line)};
}

std::vector<std::string> places_to_search(const std::string& name,
                                          const std::vector<std::string>& environment, const Path& folder) {
    const auto anchored = [&](std::string path) {
        return path.starts_with('/') ? std::move(path) : fmt::format("{}/{}", folder, path);
    };
    if (name.find('/') != std::string::npos) return {anchored(name)};
    constexpr std::string_view prefix = "PATH=";
    std::vector<std::string> places;
    for (const std::string_view variable : environment) {
        if (!variable.starts_with(prefix)) continue;
        for (const std::string_view entry : split(variable.substr(prefix.size()), ':'))
            places.push_back(anchored(fmt::format("{}/{}", entry, name)));
    }
    return places;
}

}  // namespace agentbox
