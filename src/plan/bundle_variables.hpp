#pragma once

namespace agentbox {

/// Each names the file of certificates that some client trusts.
constexpr const char* bundle_variables[] = {"SSL_CERT_FILE",
                                            "CURL_CA_BUNDLE",
                                            "GIT_SSL_CAINFO",
                                            "NODE_EXTRA_CA_CERTS",
                                            "REQUESTS_CA_BUNDLE",
                                            "PIP_CERT",
                                            "npm_config_cafile",
                                            "NPM_CONFIG_CAFILE",
                                            "HTTPLIB2_CA_CERTS",
                                            "AWS_CA_BUNDLE",
                                            "CARGO_HTTP_CAINFO",
                                            "DENO_CERT",
                                            "NIX_SSL_CERT_FILE",
                                            "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
                                            "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE"};

}  // namespace agentbox
