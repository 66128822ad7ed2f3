#include "mcp/http/front.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <list>

#include "core/base/files.hpp"
#include "mcp/http/syntax.hpp"
#include "privsep/listener.hpp"
#include "privsep/parser.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::mcp::http {
namespace {

constexpr size_t most_connections = 64;
constexpr size_t largest_message = size_t{256} << 20;
/// To send the request, and again to take the response.
constexpr auto patience = std::chrono::seconds(30);

class Connection {
public:
    Connection(Fd socket, ExchangeId id, const Setup& setup, Link& server)
        : socket_(std::move(socket)), id_(id), reader_(setup), server_(server) {}

    ExchangeId id() const { return id_; }
    bool is_closed() const { return !socket_; }
    bool is_strangers() const { return !reader_.is_admitted(); }

    void watch(Poller& poller) {
        poller.on_readable(socket_.get(), [this] { read_some(); });
        if (sent_ < output_.size()) poller.on_writable(socket_.get(), [this] { write_some(); });
        if (stage_ != Stage::waiting) poller.at(deadline_, [this] { close_if_late(); });
    }

    void tell(const Event& event) {
        if (stage_ != Stage::waiting || !takes_events_ || sent_ < output_.size()) return;
        output_ =
            (std::exchange(is_streaming_, true) ? "" : format_start_of_events()) + format_event(event.text);
        sent_ = 0;
    }

    void tell(const Response& response) {
        if (stage_ != Stage::waiting) return;
        end_with(is_streaming_ ? format_event(response.text)
                               : format_response(response.status, response.text, response.session));
    }

private:
    enum class Stage { reading, waiting, answered };

    /// After the request it reads on, to see a hang-up, and because a close with unread bytes would destroy
    /// the response.
    void read_some() try {
        std::array<char, size_t{64} << 10> block;
        const ssize_t count = read(socket_.get(), block.data(), block.size());
        if (count < 0 && errno == EAGAIN) return;
        if (count <= 0) return close();
        if (stage_ != Stage::reading) return;
        std::optional<Post> post = reader_.feed({block.data(), static_cast<size_t>(count)});
        if (reader_.take_expectation()) output_ += format_continue();
        if (!post) return;
        post->id = id_;
        takes_events_ = post->takes_events;
        stage_ = Stage::waiting;
        server_.send(std::move(*post));
    } catch (const Refusal& refusal) {
        end_with(format_refusal(refusal));
    }

    void write_some() {
        const ssize_t count = write(socket_.get(), &output_[sent_], output_.size() - sent_);
        if (count < 0 && errno == EAGAIN) return;
        if (count < 0) return close();
        sent_ += count;
        if (sent_ == output_.size() && stage_ == Stage::answered) shutdown(socket_.get(), SHUT_WR);
    }

    void end_with(const std::string& bytes) {
        output_ += bytes;
        stage_ = Stage::answered;
        deadline_ = Clock::now() + patience;
    }

    void close_if_late() {
        if (stage_ != Stage::waiting && Clock::now() >= deadline_) close();
    }

    void close() {
        socket_.reset();
        if (std::exchange(stage_, Stage::answered) == Stage::waiting) server_.send(HangUp{id_});
    }

    Fd socket_;
    ExchangeId id_;
    RequestReader reader_;
    Link& server_;
    Stage stage_ = Stage::reading;
    Clock::time_point deadline_ = Clock::now() + patience;
    bool takes_events_ = false;
    bool is_streaming_ = false;
    std::string output_;
    size_t sent_ = 0;
};

void hear_server(Link& server, std::list<Connection>& connections) {
    const auto pass_on = [&](const auto* message) {
        if (message == nullptr) return;
        const auto found = std::ranges::find(connections, message->id, &Connection::id);
        if (found != connections.end()) found->tell(*message);
    };
    while (const auto received = server.receive()) {
        pass_on(std::get_if<Event>(&received->message));
        pass_on(std::get_if<Response>(&received->message));
    }
}

void serve(Link& server, const Setup& setup, int listener) {
    std::list<Connection> connections;
    ExchangeId last_id = 0;
    for (Poller poller; !server.has_ended(); poller.wait()) {
        connections.remove_if([](const Connection& each) { return each.is_closed(); });
        // Whoever lacks the token cannot keep out those who have it.
        const auto stranger = std::ranges::find_if(connections, &Connection::is_strangers);
        if (connections.size() > most_connections && stranger != connections.end())
            connections.erase(stranger);
        for (Connection& connection : connections) connection.watch(poller);
        poller.on_readable(server.descriptor(), [&] { hear_server(server, connections); });
        const bool has_room = connections.size() < most_connections ||
                              std::ranges::any_of(connections, &Connection::is_strangers);
        poller.on_readable(has_room ? listener : -1, [&] {
            if (Fd socket{accept4(listener, nullptr, nullptr, SOCK_NONBLOCK)})
                connections.emplace_back(std::move(socket), ++last_id, setup, server);
        });
    }
}

}  // namespace

void run_if_front(const std::vector<std::string>& arguments) {
    if (arguments.size() != 1 || arguments[0] != process_name) return;
    Link server(Fd(privsep::link_descriptor), largest_message);
    privsep::confine_to_listener(process_name);
    if (const auto first = server.wait_and_receive())
        serve(server, std::get<Setup>(first->message), first->descriptors.at(0).get());
    _exit(EXIT_SUCCESS);
}

}  // namespace agentbox::mcp::http
