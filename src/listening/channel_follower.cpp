#include "listening/channel_follower.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/text.hpp"
#include "routing/routed_borrow.hpp"
#include "runtime/deadline_waiter.hpp"

namespace hads::detail {
namespace {

/// A quiet channel and a dead link look alike, so the link is pinged after this long.
constexpr Duration kPingAfterSilence = std::chrono::seconds{1};
constexpr Duration kShortestListenPause = std::chrono::milliseconds{25};
constexpr Duration kLongestListenPause = std::chrono::seconds{1};

std::string checkedChannel(std::string channel) {
  // LISTEN would cut a longer name short, and so listen to another channel.
  constexpr std::size_t kLongest = 63;
  if (channel.empty() || channel.size() > kLongest || channel.find('\0') != std::string::npos) {
    throw UsageError{fmt::format("a channel's name has 1 to {} bytes, and no NUL", kLongest)};
  }
  return channel;
}

UsageError lacksNotifications(const Node& node) {
  return UsageError{
      fmt::format(
          "node {} has no notifications: listen needs PostgreSQL, or a driver that has them",
          node.name()),
      node.name()};
}

bool mayNotify(const Node& node) noexcept { return node.pool()->host().capabilities.notifies; }

}  // namespace

/// Waits for an answer, but not from a node that is no longer the one to listen on.
class ChannelFollower::ExchangeWaiter final : public DeadlineWaiter {
 public:
  ExchangeWaiter(const ChannelFollower& follower, const Node& node, TimePoint connectedAt,
                 Duration limit, std::stop_token stop) noexcept
      : DeadlineWaiter{after(Clock::now(), limit), std::move(stop)},
        follower_{follower},
        node_{node},
        connectedAt_{connectedAt} {}

 private:
  bool worthWaiting(int /*socket*/, Duration /*silence*/) noexcept override {
    return !follower_.shouldLeave(node_, connectedAt_);
  }

  const ChannelFollower& follower_;
  const Node& node_;
  TimePoint connectedAt_;
};

/// Waits for notifications. Silence is no failure, so it never tells the driver to give up.
class ChannelFollower::IdleWaiter final : public Waiter {
 public:
  IdleWaiter(const ChannelFollower& follower, TimePoint until) noexcept
      : follower_{follower}, until_{until} {}

  bool wait(int socket, short /*events*/) noexcept override {
    follower_.sleep(socket, until_);
    return true;
  }
  bool keepGoing() noexcept override { return true; }

 private:
  const ChannelFollower& follower_;
  TimePoint until_;
};

ChannelFollower::ChannelFollower(std::shared_ptr<const Router> router,
                                 std::shared_ptr<Runtime> runtime, std::string channel,
                                 std::string target)
    : router_{std::move(router)},
      runtime_{std::move(runtime)},
      channel_{checkedChannel(std::move(channel))},
      target_{std::move(target)} {
  // The caller hears of a wrong target or database, however short its timeout is.
  const auto snapshot = router_->table().snapshot();
  if (snapshot->closed()) throw Unavailable{"the data source is closed"};
  findPrimary(*snapshot);
}

void ChannelFollower::wake() noexcept { wakeUps_.raise(); }

void ChannelFollower::sleep(int socket, TimePoint until) const noexcept {
  std::array<pollfd, 2> watched{{{wakeUps_.descriptor(), POLLIN, 0}, {socket, POLLIN, 0}}};
  pollAny(watched, until - Clock::now());
  if (watched[0].revents != 0) wakeUps_.clear();
}

void ChannelFollower::run(Observer& observer, const std::stop_token& stop) {
  const std::stop_callback onStop{stop, [this] { wake(); }};
  const RouteTable::Subscription onNewRoutes{router_->table(), *this, Clock::now()};
  Duration pause = kShortestListenPause;
  while (!stop.stop_requested()) {
    const std::uint64_t routes = router_->table().version();
    std::shared_ptr<Node> node;
    try {
      const auto snapshot = router_->table().snapshot();
      if (snapshot->closed()) return;
      node = findPrimary(*snapshot);
      if (node) listenOn(*node, observer, stop);
    } catch (...) {
      if (!stop.stop_requested()) reportFailure(node.get(), observer);
    }
    if (std::exchange(listening_, false)) {
      observer.listeningEnded();
      pause = kShortestListenPause;
    }
    if (stop.stop_requested()) return;
    router_->probes().probeOnce(router_->needOf(target_, Access::write));
    const TimePoint until = Clock::now() + pause;
    // A probe that fails wakes this thread too, and must not lead to the next at once.
    while (Clock::now() < until && router_->table().version() == routes && !stop.stop_requested()) {
      sleep(-1, until);
    }
    pause = std::min(2 * pause, kLongestListenPause);
  }
}

std::shared_ptr<Node> ChannelFollower::findPrimary(const Snapshot& snapshot) const {
  const Directory::Scope scope = requireScope(snapshot, target_);
  const auto members = snapshot.directory().members(scope);
  const auto nodeOf = [&](std::uint32_t member) -> const Node& {
    return *snapshot.directory().listings()[member].node;
  };
  if (!members.empty() && std::ranges::none_of(members, mayNotify, nodeOf)) {
    throw lacksNotifications(nodeOf(members.front()));
  }
  const Route& route = snapshot.route(scope, Access::write);
  return route.entries.empty() ? nullptr : route.entries.front().listing->node;
}

/// While nobody takes writes, nobody sends notifications, so a link that works is kept.
bool ChannelFollower::shouldLeave(const Node& node, TimePoint connectedAt) const noexcept {
  const auto snapshot = router_->table().snapshot();
  const auto scope = snapshot->scopeOf(target_);
  const Pool* const pool = node.pool().get();
  if (snapshot->closed() || !scope || snapshot->ranksOf(*pool) == nullptr) return true;
  if (node.replacedSince(connectedAt)) return true;
  const auto writers = snapshot->route(*scope, Access::write).entries;
  return !writers.empty() && std::ranges::count(writers, pool, &Route::Entry::pool) == 0;
}

std::unique_ptr<DriverConnection> ChannelFollower::connect(Node& node, TimePoint connectedAt,
                                                           const std::stop_token& stop) const {
  ExchangeWaiter waiter{*this, node, connectedAt, node.pool()->host().settings.connectTimeout,
                        stop};
  return node.pool()->connector().connect(waiter);
}

void ChannelFollower::requireHearing(Node& node, Notifying& listener, TimePoint connectedAt,
                                     const std::stop_token& stop) const {
  const Duration limit = node.pool()->host().settings.connectTimeout;
  ExchangeWaiter waiter{*this, node, connectedAt, limit, stop};
  // Checking this login would take a query, for which the pooler may have no session left.
  const std::unique_ptr<DriverConnection> witness = node.pool()->connector().dial(waiter);
  if (listener.canHear(*witness, limit, stop)) return;
  throw UsageError{
      fmt::format("node {} is a pooler that shares its sessions, which loses notifications: listen "
                  "on a direct node, or through a pooler in session mode",
                  node.name()),
      node.name()};
}

void ChannelFollower::listenOn(Node& node, Observer& observer, const std::stop_token& stop) {
  PoolHost& host = node.pool()->host();
  const TimePoint connectedAt = Clock::now();
  const std::unique_ptr<DriverConnection> link = connect(node, connectedAt, stop);
  auto* const notifying = link->notifying();
  if (notifying == nullptr) throw lacksNotifications(node);
  if (link->poolerCheck()) requireHearing(node, *notifying, connectedAt, stop);
  try {
    ExchangeWaiter waiter{*this, node, connectedAt, host.settings.connectTimeout, stop};
    notifying->listen(channel_, waiter);
    listening_ = true;
    reported_ = false;
    node.committed({});
    observer.listeningBegan();
    deliver(*link, node, connectedAt, observer, stop);
  } catch (const ConnectionLost&) {
    // A listener that the server takes to be alive keeps it from dropping old notifications.
    if (link->socket() >= 0) host.cancelInBackground(link->canceller(true));
    throw;
  }
}

void ChannelFollower::deliver(DriverConnection& link, Node& node, TimePoint connectedAt,
                              Observer& observer, const std::stop_token& stop) {
  auto& notifying = *link.notifying();
  const Duration patience = node.pool()->host().settings.validationTimeout;
  TimePoint heardAt = Clock::now();
  for (;;) {
    const std::vector<Notification> notifications = notifying.takeNotifications();
    // Reads must see the writes that sent them.
    if (!notifications.empty()) node.committed({});
    for (const Notification& notification : notifications) {
      observer.notified(notification);
      heardAt = Clock::now();
    }
    if (stop.stop_requested() || shouldLeave(node, connectedAt)) return;
    if (Clock::now() < heardAt + kPingAfterSilence) {
      IdleWaiter waiter{*this, heardAt + kPingAfterSilence};
      notifying.receiveNotifications(waiter);
    } else {
      ExchangeWaiter waiter{*this, node, connectedAt, patience, stop};
      link.ping(waiter);
      heardAt = Clock::now();
    }
  }
}

void ChannelFollower::reportFailure(const Node* node, Observer& observer) {
  EventKind kind = listening_ ? EventKind::connectionDropped : EventKind::connectFailed;
  try {
    throw;
  } catch (const UsageError&) {
    if (observer.refused(std::current_exception())) return;
    kind = EventKind::configuration;
  } catch (...) {
    if (node != nullptr) node->monitor().probeSoon();
  }
  if (!listening_ && std::exchange(reported_, true)) return;
  runtime_->raise(Severity::warning, kind, node != nullptr ? node->name() : std::string{},
                  fmt::format("not listening to '{}', and trying again: {}", printable(channel_),
                              describe(std::current_exception())));
}

}  // namespace hads::detail
