/* See sys/late_relocation.hpp. The gap keeps one RELR bitmap from spanning both kinds of data. */
SECTIONS {
  .openssl_tables ALIGN(4096) : {
    HIDDEN(late_tables_start = .);
    *libcrypto.a:*(.data.rel.ro .data.rel.ro.*)
    *libssl.a:*(.data.rel.ro .data.rel.ro.*)
    . = ALIGN(4096);
    HIDDEN(late_tables_end = .);
    . += 1024;
  }
} INSERT AFTER .tbss;
