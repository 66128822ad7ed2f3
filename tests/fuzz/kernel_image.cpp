// The headers of a guest kernel: the boot protocol's, and those of the ELF file inside.

#include "image/kernel_image.hpp"

#include <elf.h>

#include "backends/guest/frames.hpp"
#include "sys/text.hpp"
#include "target.hpp"

namespace agentbox::fuzz {
namespace {

void check_kernel(std::string_view input) {
    // A few bytes of bzip2, xz or zstd can rightly ask for more memory than a fuzzer may have. gzip cannot.
    for (const std::string_view signature : {"BZh", "7zXZ", "\xB5\x2F\xFD", "\x2A\x4D\x18"}) {
        if (holds(input, signature)) return;
    }
    const auto kernel = accepted([&] { return kernel::fastest_form(input); }).value_or(std::nullopt);
    if (!kernel) return;
    require(*kernel == input || kernel->starts_with(ELFMAG),
            "a kernel is kept whole, or is the ELF file in it");
    require(kernel::fastest_form(*kernel) == kernel, "a prepared kernel is prepared again as it is");
}

std::vector<std::string> sample_kernels() {
    using guest::bytes_of;
    const std::string note =
        fmt::format("{}{}", bytes_of(Elf64_Nhdr{.n_namesz = 4, .n_type = 18}), bytes_of("Xen"));
    const Elf64_Ehdr header{
        .e_ident = ELFMAG, .e_machine = EM_X86_64, .e_phoff = sizeof(Elf64_Ehdr), .e_phnum = 1};
    const Elf64_Phdr segment{
        .p_type = PT_NOTE, .p_offset = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr), .p_filesz = note.size()};
    const std::string elf = fmt::format("{}{}{}", bytes_of(header), bytes_of(segment), note);

    const std::string payload = fmt::format("{}{}", elf, bytes_of(static_cast<uint32_t>(elf.size())));
    std::string setup(1024, '\0');
    setup[0x1f1] = 1;
    setup.replace(0x202, 4, "HdrS");
    setup.replace(0x24c, 4, bytes_of(static_cast<uint32_t>(payload.size())));
    return {elf, setup + payload};
}

const Target kernel_image("kernel_image", check_kernel, sample_kernels);

}  // namespace
}  // namespace agentbox::fuzz
