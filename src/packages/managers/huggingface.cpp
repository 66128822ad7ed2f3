// The Hugging Face Hub's endpoint and token, where the huggingface_hub library looks for them.

#include "packages/registries.hpp"
#include "plan/patterns.hpp"
#include "sys/text.hpp"

namespace agentbox::packages {

void follow_huggingface(Registries& registries) {
    UserSettings& user = registries.user;
    std::string token = user.any_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
    if (token.empty()) {
        const auto file =
            user.read_chosen({"$HF_TOKEN_PATH", "$HF_HOME/token", "$XDG_CACHE_HOME/huggingface/token",
                              "~/.cache/huggingface/token"});
        if (file) token = ecosystems::clean_text(file->text);
    }
    token = std::string(trim(token));
    for (const char* name : {"HF_HUB_DISABLE_XET", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT"})
        registries.set(name, user.variable(name));
    registries.trust(user.variable("REQUESTS_CA_BUNDLE"));

    const std::string endpoint = user.variable("HF_ENDPOINT");
    if (endpoint.empty() && token.empty()) return;
    const std::string address = registries.follow(
        {.address = endpoint.empty() ? "https://huggingface.co" : endpoint,
         .origin = "HF_ENDPOINT",
         .login = RegistryLogin::bearer(token),
         .posts = {"api/models/*/*/paths-info", "api/datasets/*/*/paths-info", "api/spaces/*/*/paths-info"},
         .denied = {"api/*/*/xet-write-token", "api/*/*/*/xet-write-token", "api/spaces/*/*/jwt"}});
    if (!endpoint.empty()) registries.set("HF_ENDPOINT", address);
    if (!token.empty()) registries.set("HF_TOKEN", std::string(placeholder_token));
}

}  // namespace agentbox::packages
