agentbox_module(gate approval privsep libssl.a libcrypto.a libnghttp2.a libcares.a libz.a)

# See shared/linker_wraps.cpp.
foreach(symbol dlopen getaddrinfo gethostbyname getservbyname getservbyname_r getservbyport_r rand)
  target_link_options(gate INTERFACE LINKER:--wrap=${symbol} LINKER:--undefined=__wrap_${symbol})
endforeach()
