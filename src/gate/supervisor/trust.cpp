#include "gate/supervisor/trust.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <set>

#include "core/base/error.hpp"
#include "gate/shared/openssl.hpp"
#include "plan/bundle_variables.hpp"

namespace agentbox::gate {
namespace {

std::string to_pem(const Roots& roots) {
    const auto memory = own(BIO_new(BIO_s_mem()), "write certificates");
    for (const std::string& root : roots) {
        require_openssl(PEM_write_bio(memory.get(), PEM_STRING_X509, "", as_bytes(root),
                                      static_cast<long>(root.size())) > 0,
                        "write certificates");
    }
    char* text = nullptr;
    const long size = BIO_get_mem_data(memory.get(), &text);
    return {text, static_cast<size_t>(size)};
}

/// Java reads no PEM. Its JKS format takes certificates as they are, whereas PKCS #12 would have
/// OpenSSL parse each of them at every start.
std::string to_java_key_store(const Roots& roots) {
    constexpr uint32_t magic = 0xfeedfeed;
    constexpr uint32_t version = 2;
    constexpr uint32_t trusted_certificate = 2;
    std::string store;
    const auto number = [&](uint64_t value, int size) {
        while (size-- > 0) store += static_cast<char>(value >> (8 * size));
    };
    const auto sized = [&](std::string_view bytes, int size_of_length) {
        number(bytes.size(), size_of_length);
        store += bytes;
    };
    number(magic, 4);
    number(version, 4);
    number(roots.size(), 4);
    for (size_t i = 0; i < roots.size(); ++i) {
        number(trusted_certificate, 4);
        sized(fmt::format("root-{}", i), 2);
        number(0, 8);  // the date
        sized("X.509", 2);
        sized(roots[i], 4);
    }
    // The format's checksum: SHA-1 of Java's stock password in UTF-16, a fixed phrase and the content.
    std::string password;
    for (const char letter : std::string_view("changeit")) password += {'\0', letter};
    return store + digest(EVP_sha1(), password + "Mighty Aphrodite" + store);
}

}  // namespace

Roots read_roots(const Path& file) {
    // Non-blocking, because a workspace may hold a FIFO where we expect a file.
    const Fd opened = open_at(AT_FDCWD, file.str(), O_RDONLY | O_NONBLOCK | O_NOCTTY);
    const auto text = opened ? read_all(opened.get()) : std::nullopt;
    if (!text) throw SystemError("read the certificates in", errno, file.str());
    start_openssl();
    const auto memory =
        own(BIO_new_mem_buf(text->data(), static_cast<int>(text->size())), "read certificates");
    Roots roots;
    unsigned char* der = nullptr;
    long size = 0;
    while (PEM_bytes_read_bio(&der, &size, nullptr, PEM_STRING_X509, memory.get(), nullptr, nullptr) == 1) {
        roots.emplace_back(der, der + size);
        OPENSSL_free(der);
    }
    const bool read_to_the_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    if (roots.empty() || !read_to_the_end)
        fail("{} is not a file of certificates; give one in PEM form, with BEGIN CERTIFICATE lines", file);
    return roots;
}

Roots system_roots(const Host& host) {
    Roots roots;
    const std::string chosen = host.variable("SSL_CERT_FILE");
    std::set<std::string> files_read;
    for (const char* bundle :
         {chosen.c_str(), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
        if (access(bundle, R_OK) != 0) continue;
        roots = read_roots(host.current_folder.value_or(Path()) / bundle);
        files_read.insert(bundle);
        break;
    }
    // Inside, these variables come to name our bundle, which must not lose what they held.
    std::set<std::string> known(roots.begin(), roots.end());
    for (const char* name : bundle_variables) {
        const std::string file = host.variable(name);
        if (!file.starts_with('/') || !files_read.insert(file).second) continue;
        try {
            for (std::string& root : read_roots(Path(file))) {
                if (known.insert(root).second) roots.push_back(std::move(root));
            }
        } catch (const Error&) {
            // It is of no use to that client outside either, and the command may not even run that client.
        }
    }
    return roots;
}

void provide_trust(const Roots& roots, const std::string& java_options, PlanAdditions& additions) {
    const Path bundle = Path(inside::own) / "ca-certificates.pem";
    const Path key_store = Path(inside::own) / "ca-certificates.jks";
    additions.files[bundle] = to_pem(roots);
    additions.files[key_store] = to_java_key_store(roots);
    for (const char* name : bundle_variables) additions.environment[name] = bundle.str();
    additions.forced_environment["JAVA_TOOL_OPTIONS"] = fmt::format(
        "-Djavax.net.ssl.trustStore={}{}{}", key_store, java_options.empty() ? "" : " ", java_options);
}

void add_to_system(const Roots& added, PlanAdditions& additions) {
    for (const std::string& root : added) {
        const unsigned char* der = as_bytes(root);
        const Owned<X509> certificate(d2i_X509(nullptr, &der, std::ssize(root)));
        if (!certificate) continue;  // nor does the gate trust it
        const std::string name = fmt::format("{:08x}.{}", X509_subject_name_hash(certificate.get()),
                                             additions.certificates.size());
        additions.certificates[name] = to_pem({root});
    }
}

}  // namespace agentbox::gate
