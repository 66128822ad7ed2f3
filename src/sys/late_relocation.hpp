#pragma once

namespace agentbox {

/// Relocates OpenSSL's constant tables. It must come before OpenSSL is initialised, and may be repeated.
///
/// A static PIE relocates itself at start, which copies every page that holds a pointer. OpenSSL has a
/// hundred of them, a tenth of our whole start, and a plain run never reads one. So cli/late_relocation.ld
/// gathers them, and our entry point hides their relocations from libc. They stay read-only under RELRO.
void relocate_openssl();

}  // namespace agentbox
