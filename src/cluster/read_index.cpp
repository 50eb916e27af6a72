#include "cluster/read_index.hpp"

#include <utility>

#include "cluster/marks.hpp"
#include "cluster/node.hpp"
#include "runtime/deadline_waiter.hpp"
#include "runtime/runtime.hpp"

namespace hads::detail {
namespace {

/// Between two rounds that no read is waiting for, and after one that has failed.
constexpr Duration kRoundGap = std::chrono::milliseconds{10};
constexpr Duration kLinkIdlesFor = std::chrono::seconds{10};

/// Gives up on a node that no longer answers its probes.
class PrimaryWaiter final : public DeadlineWaiter {
 public:
  PrimaryWaiter(Node& node, std::stop_token stop) noexcept
      : DeadlineWaiter{after(Clock::now(), node.pool()->host().settings.connectTimeout),
                       std::move(stop)},
        node_{node} {}

 private:
  bool worthWaiting(int /*socket*/, Duration silence) noexcept override {
    // Nothing else would notice that this one link is lost.
    const bool lost = silence > std::chrono::milliseconds{500} + 4 * node_.latency();
    node_.monitor().probeSoon();
    return !lost && node_.monitor().verdict().answering && !node_.replacedAsPrimary;
  }

  Node& node_;
};

}  // namespace

void ReadIndex::setWriters(std::vector<std::weak_ptr<Node>> writers, std::uint64_t term) {
  const std::lock_guard lock{mutex_};
  term_ = term;
  writers_ = std::move(writers);
  if (writers_.empty()) ended_.notifyAll();
}

void ReadIndex::askSoon() {
  const std::lock_guard lock{mutex_};
  if (writers_.empty() || std::exchange(timerSet_, true)) return;
  runtime_->reactor().at(doneAt_ + kRoundGap, [weak = marks_.weak_from_this(), this] {
    const auto marks = weak.lock();
    if (!marks) return;
    const std::lock_guard due{mutex_};
    timerSet_ = false;
    start();
  });
}

bool ReadIndex::await(TimePoint until) {
  std::unique_lock lock{mutex_};
  if (writers_.empty() || (succeeded_ < done_ && Clock::now() < doneAt_ + kRoundGap)) return false;
  start();
  const std::uint64_t round = wanted_;
  ended_.waitUntil(lock, until, [&] { return done_ >= round || writers_.empty(); });
  return succeeded_ >= round;
}

void ReadIndex::start() {
  wanted_ = begun_ + 1;
  if (std::exchange(running_, true)) return;
  runtime_->workers().postUrgent([marks = marks_.shared_from_this(), this] { run(); });
}

void ReadIndex::run() {
  Links links;
  std::unique_lock lock{mutex_};
  links.swap(links_);
  while (begun_ < wanted_) {
    const std::uint64_t round = ++begun_;
    const std::vector<std::weak_ptr<Node>> writers = writers_;
    const std::uint64_t term = term_;
    lock.unlock();
    const Ticket ticket = newTicket();
    std::vector<std::string> positions = askAll(writers, links);
    const bool succeeded = !positions.empty();
    if (succeeded) marks_.addCut(ticket, term, std::move(positions));
    lock.lock();
    done_ = round;
    doneAt_ = Clock::now();
    if (succeeded) succeeded_ = round;
    ended_.notifyAll();
  }
  running_ = false;
  if (!writers_.empty()) links.swap(links_);
  lock.unlock();
}

std::vector<std::string> ReadIndex::askAll(const std::vector<std::weak_ptr<Node>>& writers,
                                           Links& links) {
  Links before = std::exchange(links, {});
  std::vector<std::string> positions;
  for (const std::weak_ptr<Node>& writer : writers) {
    const auto node = writer.lock();
    if (!node) return {};
    OwnLink& link = links[node->id()] = std::move(before[node->id()]);
    const bool kept = link.connection != nullptr;
    std::string position = ask(*node, link);
    // A link may have been closed for being idle, or lead to a server that has been replaced.
    if (position.empty() && kept) position = ask(*node, link);
    if (position.empty()) return {};
    positions.push_back(std::move(position));
  }
  return positions;
}

std::string ReadIndex::ask(Node& node, OwnLink& own) {
  std::unique_ptr<DriverConnection>& link = own.connection;
  if (node.replacedSince(own.openedAt)) link.reset();
  Pool& pool = *node.pool();
  try {
    PrimaryWaiter waiter{node, runtime_->stopping()};
    if (!link) {
      own.openedAt = Clock::now();
      link = pool.connector().connect(waiter);
    }
    const std::string end =
        pool.host().capabilities.showsUnflushedCommits ? link->commitPosition(waiter) : "";
    ServerStatus server = link->progress(waiter);
    if (!server.syncGroup.empty()) server = link->catchUp(waiter);
    if (server.writable && !server.position.empty()) return end.empty() ? server.position : end;
  } catch (...) {
    // The reads go to the primary, and hear there what is wrong.
    link.reset();
  }
  link.reset();
  node.monitor().probeSoon();
  return {};
}

void ReadIndex::closeIfIdle() {
  Links closing;
  const std::lock_guard lock{mutex_};
  if (writers_.empty() || Clock::now() > doneAt_ + kLinkIdlesFor) closing.swap(links_);
}

}  // namespace hads::detail
