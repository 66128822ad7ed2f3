#include "image/kernel_image.hpp"

#include <elf.h>

#include <cstring>
#include <utility>

#include "core/base/error.hpp"
#include "image/tar.hpp"

namespace agentbox::kernel {
namespace {

template <typename Field>
std::optional<Field> field_at(std::string_view bytes, uint64_t offset) {
    if (offset > bytes.size() || bytes.size() - offset < sizeof(Field)) return std::nullopt;
    Field field;
    std::memcpy(&field, bytes.data() + offset, sizeof field);
    return field;
}

std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t size) {
    return offset <= bytes.size() ? bytes.substr(offset, size) : std::string_view();
}

bool holds_pvh_note(std::string_view notes) {
    constexpr Elf64_Word xen_phys32_entry = 18;
    const auto padded = [](uint64_t size) { return (size + 3) & ~uint64_t{3}; };
    for (uint64_t at = 0; const auto note = field_at<Elf64_Nhdr>(notes, at);) {
        at += sizeof *note;
        if (note->n_type == xen_phys32_entry && part_of(notes, at, note->n_namesz).starts_with("Xen"))
            return true;
        at += padded(note->n_namesz) + padded(note->n_descsz);
    }
    return false;
}

bool has_pvh_entry(std::string_view elf) {
    const auto header = field_at<Elf64_Ehdr>(elf, 0);
    if (!header || !elf.starts_with(ELFMAG) || header->e_machine != EM_X86_64) return false;
    for (uint64_t index = 0; index < header->e_phnum; ++index) {
        const auto segment = field_at<Elf64_Phdr>(elf, header->e_phoff + index * sizeof(Elf64_Phdr));
        if (segment && segment->p_type == PT_NOTE &&
            holds_pvh_note(part_of(elf, segment->p_offset, segment->p_filesz))) {
            return true;
        }
    }
    return false;
}

/// The offsets are those of "The Linux/x86 Boot Protocol". Nothing if `image` is no bzImage.
std::optional<std::string_view> payload_of(std::string_view image) {
    constexpr uint64_t sector = 512;
    const auto setup_sectors = field_at<uint8_t>(image, 0x1f1);
    const auto offset = field_at<uint32_t>(image, 0x248);
    const auto size = field_at<uint32_t>(image, 0x24c);
    if (!setup_sectors || !offset || !size || part_of(image, 0x202, 4) != "HdrS") return std::nullopt;
    std::string_view payload = part_of(image, (*setup_sectors + 1) * sector + *offset, *size);
    if (payload.size() != *size || *size < sizeof(uint32_t)) return std::nullopt;
    // The unpacked size comes last, and only in gzip is it part of the stream.
    if (!payload.starts_with("\x1f\x8b")) payload.remove_suffix(sizeof(uint32_t));
    return payload;
}

}  // namespace

std::string gathered(const image::Chunks& chunks) {
    std::string whole;
    for (std::string_view chunk; !(chunk = chunks()).empty(); whole += chunk) {
        if (whole.size() > largest_file) fail("a file is larger than 256M, which no part of a kernel is");
    }
    return whole;
}

std::string decompressed(std::string_view bytes) {
    return gathered(image::decompressed([&] { return std::exchange(bytes, {}); }));
}

std::optional<std::string> fastest_form(std::string_view image) {
    if (has_pvh_entry(image)) return std::string(image);
    const auto payload = payload_of(image);
    if (!payload) return std::nullopt;
    std::string plain = decompressed(*payload);
    return has_pvh_entry(plain) ? std::move(plain) : std::string(image);
}

}  // namespace agentbox::kernel
