// Decides when to look for files that the host has replaced or added: at each event, on a timer, and always
// before a named sandbox's next command.

#include "core/base/error.hpp"
#include "covers/covers.hpp"
#include "covers/new_secrets.hpp"
#include "plan/secret_files.hpp"
#include "quarantine/folder_watch.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr auto first_look = 5ms;
constexpr auto shortest_interval = 500ms;

class CoverRenewer final : public Observer {
public:
    CoverRenewer(const Policy& policy, const Host& host) : policy_(policy), host_(host) {}

    void prepare(const Plan& plan) override {
        covers_.emplace(host_, plan);
        secrets_.emplace(policy_, host_, plan);
    }

    void attach(Handles& handles, Controls& controls) override {
        covers_->attach(handles);
        controls_ = &controls;
        attached_at_ = Clock::now();
        next_look_ = attached_at_ + first_look;
    }

    void begin(const protocol::Spawn& /*command*/) override {
        if (policy_.is_named) secrets_->search_products_from_now();
        if (policy_.is_named && controls_ != nullptr) look();
        if (failure_) fail("{}", *failure_);
        secrets_->note_command_began();
    }

    void watch(Poller& poller) override {
        if (controls_ == nullptr || failure_) return;
        if (folder_watch_) folder_watch_->watch(poller, std::bind_front(&CoverRenewer::on_change, this));
        poller.at(next_look_, [this] {
            look();
            if (!folder_watch_) start_watching();
        });
        if (has_activity_) poller.at(next_note_, [this] { note_activity(); });
    }

    void report(Result& /*result*/) override {
        if (secrets_) secrets_->note_command_ended();
    }

private:
    void start_watching() {
        std::vector<Path> folders;
        for (const Path& source : covers_->sources()) folders.push_back(source.parent());
        folders.insert(folders.end(), secrets_->folders().begin(), secrets_->folders().end());
        if (folders.empty()) return;
        folder_watch_.emplace(*host_.files, folders);
        next_look_ = Clock::now() + first_look;  // for what came before its watch
    }

    void on_change(const std::vector<Path>& changed) {
        const auto matters = [&](const Path& path) {
            return may_need_mask(path.parent().name(), path.name()) || covers_->covers(path);
        };
        has_activity_ = true;
        if (!any_of(changed, matters)) return;
        next_look_ = std::min(next_look_, budget_.earliest());
        secrets_->search_products_from_now();
    }

    void note_activity() {
        const auto start = Clock::now();
        has_activity_ = false;
        secrets_->note_activity();
        next_note_ = start + 20 * (Clock::now() - start);
    }

    void look() {
        if (failure_) return;
        const auto start = Clock::now();
        if (start >= attached_at_ + shortest_interval) secrets_->search_products_from_now();
        try {
            covers_->forget_removed(*controls_);
            covers_->renew();
            secrets_->search(*covers_);
        } catch (const Error& error) {
            failure_ = fmt::format("the sandbox is ended to keep a secret from it: {}", error.what());
            notice(*failure_);
            controls_->end_run(Reason::finding);
        }
        const auto spent = Clock::now() - start;
        budget_.spend(spent);
        next_look_ = start + std::max<Clock::duration>(shortest_interval, 30 * spent);
    }

    const Policy& policy_;
    const Host& host_;
    Controls* controls_ = nullptr;
    std::optional<LiveCovers> covers_;
    std::optional<NewSecrets> secrets_;
    std::optional<FolderWatch> folder_watch_;
    std::optional<std::string> failure_;
    SearchBudget budget_;
    Clock::time_point attached_at_;
    Clock::time_point next_look_;
    Clock::time_point next_note_;
    bool has_activity_ = false;
};

}  // namespace

std::unique_ptr<Observer> make_cover_renewer(const Policy& policy, const Host& host) {
    return std::make_unique<CoverRenewer>(policy, host);
}

}  // namespace agentbox
