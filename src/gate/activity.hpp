#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "policy/net_decision.hpp"

namespace agentbox::gate {

/// Something that the sandbox tried, whatever came of it.
struct Sighting {
    enum class Kind { look_up, connection, first_bytes };
    Kind kind = Kind::look_up;
    std::optional<Endpoint> target;  ///< a look-up has port 0, and no target if its name is no host name
    bool is_denied = false;
    std::string text;  ///< the name as it was asked for, or the bytes
};

/// A denied target whose connections are waiting for consent.
struct Petition {
    Endpoint target;
    Refusal refusal;
};

enum class Consent { withdrawn, no, once, run };

/// What the gate's thread has to tell the supervisor's. The sandbox chooses most of it, so all is bounded.
class Activity {
public:
    static constexpr size_t most_petitions = 32;
    /// Ordinary text may hold a shorter one by chance.
    static constexpr size_t shortest_distinct_secret = 8;

    struct Traffic {
        std::atomic<uint64_t> connections;
        std::atomic<uint64_t> sent;
        std::atomic<uint64_t> received;
    };
    struct News {
        std::vector<Sighting> sightings;
        std::vector<Petition> petitions;
        std::vector<std::pair<std::string, std::string>> secrets;  ///< names and values
    };
    struct Totals {
        struct Connections {
            std::string target;
            uint64_t count;
            uint64_t sent;
            uint64_t received;
        };
        std::vector<Connections> connections;
        uint64_t omitted_connections = 0;
        std::map<std::pair<std::string, std::string>, uint64_t> credentials;  ///< by name and target
        uint64_t omitted_credentials = 0;
    };

    /// Gives the counters for its bytes; null if there are too many targets.
    std::shared_ptr<Traffic> count_connection(const std::string& target);
    void count_credential(const std::string& name, const std::string& target);
    void see(Sighting sighting);
    void note_secret(const std::string& name, const std::string& value);
    /// The name of a noted secret that `text` holds.
    std::optional<std::string> find_secret_in(std::string_view text) const;
    bool takes_petitions() const;
    void submit(Petition petition);

    /// Each gives what came since it was last called. Taking the totals also allows new petitions.
    News take_news();
    Totals take_totals();

private:
    mutable std::mutex mutex_;
    News news_;
    Totals totals_;
    std::map<std::string, std::shared_ptr<Traffic>> traffic_;
    std::map<std::string, std::string> secret_names_;  ///< by value
    size_t petition_count_ = 0;
};

}  // namespace agentbox::gate
