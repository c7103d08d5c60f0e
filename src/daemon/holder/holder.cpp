#include "daemon/holder/holder.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sys/un.h>

#include <future>
#include <list>

#include "daemon/base/event_loop.hpp"
#include "daemon/holder/held_client.hpp"
#include "daemon/holder/turn_relay.hpp"
#include "os/files.hpp"
#include "os/subprocess.hpp"
#include "rpc/client.hpp"

namespace cotenant {
namespace {

namespace fs = std::filesystem;

constexpr int kLookEveryMs = 100;
// So that no user can use up the holder's descriptors or memory.
constexpr int kMostClientsOfUser = 512;
constexpr std::size_t kMostTablesOfUser = 128;

class Holder {
 public:
  explicit Holder(const Folders& folders) : folders_(folders) { listen(); }

  void run() {
    const Descriptor daemon_lock = open_lock(folders_.daemon_lock());
    do {
      logging_failure([this] { listen(); });
      accept_callers();
      sessions_.remove_if([](const Session& each) { return each.thread.wait_for(0s) == std::future_status::ready; });
    } while (!sessions_.empty() || lock_owner(daemon_lock.get(), 0) != ProcessId());
    for (const auto& [path, listener] : listeners_) unlink(path.c_str());
  }

 private:
  struct Listener {
    FileId id;
    Descriptor socket;
  };
  struct Session {
    uid_t user = 0;
    std::future<void> thread;
  };

  [[nodiscard]] bool listens_at(const fs::path& path) const {
    const FileId id = file_id(path);
    return id != FileId() && listeners_.contains(path) && id == listeners_.at(path).id;
  }

  void listen() {
    if (!listens_at(folders_.socket(kHolderSocket))) {
      folders_.restore_runtime();
      listen_at(folders_.socket(kHolderSocket));
    }
    if (!folders_.is_system()) return;
    std::error_code absent;
    std::vector<fs::path> mounted(fs::directory_iterator(folders_.holders_for_urgent(), absent), {});
    mounted.push_back(folders_.holder_for_container(false, ""));
    for (const fs::path& folder : mounted) {
      if (!listens_at(folder / kHolderSocket)) listen_at(make_system_folder(folder) / kHolderSocket);
    }
  }

  void listen_at(const fs::path& path) {
    Descriptor socket(checked(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
    sockaddr_un address{.sun_family = AF_UNIX};
    path.native().copy(address.sun_path, sizeof address.sun_path - 1);
    fs::remove_all(path);
    checked(bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind " + path.string());
    checked(::listen(socket.get(), SOMAXCONN), "listen on " + path.string());
    if (folders_.is_system()) fs::permissions(path, fs::perms::all);
    listeners_[path] = {file_id(path), std::move(socket)};
  }

  void accept_callers() {
    std::vector<pollfd> events;
    events.reserve(listeners_.size());
    for (const auto& [path, listener] : listeners_) events.push_back({.fd = listener.socket.get(), .events = POLLIN});
    poll(events.data(), events.size(), kLookEveryMs);
    for (auto event = events.begin(); const auto& each : listeners_) {
      if (event++->revents != 0 && !logging_failure([&] { accept(each.first); })) poll(nullptr, 0, kLookEveryMs);
    }
  }

  void accept(const fs::path& path) {
    const int listener = listeners_.at(path).socket.get();
    Descriptor socket(checked(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC), "accept a client"));
    const uid_t user = peer_of(socket.get()).credentials.uid;
    if (std::ranges::count(sessions_, user, &Session::user) >= kMostClientsOfUser) return;
    sessions_.push_back({user, std::async(std::launch::async, &Holder::serve, this, std::move(socket), user, path)});
  }

  void serve(Descriptor accepted, uid_t user, const fs::path& path) {
    std::optional<TurnRelay> relay;
    const Descriptor socket = std::move(accepted);  // closed first, since a client that exits waits for that
    HolderMessage hello;
    std::vector<Descriptor> files;
    if (!hello.receive(socket.get(), files)) return;
    const Descriptor& cards_table = table_of(hello.card_uuid, user);
    if (path != folders_.socket(kHolderSocket)) {
      const std::string card = fmt::format("{:02x}", fmt::join(hello.card_uuid, ""));
      relay.emplace(cards_table, user, path.parent_path() == folders_.holder_for_container(true, card));
    }
    const std::array table{relay ? relay->table() : cards_table.get()};
    // A client that has died already may still have sent its descriptors.
    [[maybe_unused]] const bool is_there = HolderMessage{HolderMessage::Kind::table}.send(socket.get(), table);
    if (files.size() == 2) return HeldClient(hello, user, std::move(files[0]), files[1], roster_).hold(socket);
    while (hello.receive(socket.get(), files)) files.clear();
  }

  const Descriptor& table_of(const std::array<std::uint8_t, 16>& card, uid_t user) {
    const std::scoped_lock lock(mutex_);
    if (tables_.contains(card)) return tables_[card];
    if (++tables_made_[user] > kMostTablesOfUser) return no_table_;
    return tables_[card] = make_turn_table();
  }

  const Folders& folders_;
  std::map<fs::path, Listener> listeners_;
  std::mutex mutex_;
  std::map<std::array<std::uint8_t, 16>, Descriptor> tables_;
  const Descriptor no_table_;
  std::map<uid_t, std::size_t> tables_made_;
  Roster roster_;
  std::list<Session> sessions_;
};

}  // namespace

void become_holder(const Folders& folders) {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor from_child(ends[0]);
  Descriptor to_parent(ends[1]);
  if (checked(fork(), "fork the descriptor holder") != 0) {
    to_parent = Descriptor();
    read_to_end(from_child);
    return;
  }
  block_all_signals();
  rename_process("gpu-holder");
  const Descriptor lock = open_lock(folders.holder_lock());
  if (!try_to_lock(lock)) return;
  Holder holder(folders);
  to_parent = Descriptor();
  holder.run();
}

}  // namespace cotenant
