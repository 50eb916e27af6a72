#include "pool/commit_follower.hpp"

#include <poll.h>

#include <algorithm>
#include <utility>

#include "platform/socket.hpp"
#include "runtime/deadline_waiter.hpp"

namespace hads::detail {
namespace {

class CommitFollower {
 public:
  CommitFollower(PoolHost& host, AbandonedCommit commit) noexcept
      : host_{host}, commit_{std::move(commit)} {}

  void run() noexcept {
    if (commit_.socket) probePeer(commit_.socket.get());
    releaseIfServerWasLeft();
    const bool mayBeLeftOpen = follow();
    // The commit may have come later than the position that was taken when its caller left.
    if (host_.reportsCommits) host_.observer()->committed({});
    release();
    if (mayBeLeftOpen && commit_.endIdleSession) host_.cancel(commit_.endIdleSession);
  }

 private:
  /// Leaves a request or a reply that is on its way the time to arrive.
  static constexpr Duration kShortestPause = std::chrono::milliseconds{500};
  static constexpr Duration kLongestPause = std::chrono::seconds{4};
  /// For a session that cannot be seen, as behind a pooler, on a link that TCP takes to be sound.
  static constexpr Duration kLongestUnseen = std::chrono::minutes{5};
  static constexpr Duration kSlice = std::chrono::milliseconds{25};

  /// True if the session may be waiting, with its locks, for a client that has left.
  bool follow() noexcept {
    using enum SessionActivity;
    TimePoint seenAt = Clock::now();
    Duration pause = kShortestPause;
    for (bool first = true;; first = false) {
      if (commit_.socket || !first) listenFor(pause);
      const SessionActivity activity = look();
      if (ended_ || activity == gone) return false;
      if (activity == waitingForClient) {
        if (std::exchange(commit_.seenIdle, true)) return true;
        pause = kShortestPause;
        continue;
      }
      commit_.seenIdle = false;
      if (!commit_.hold) return activity == unknown && linkDied_;
      if (activity == working) seenAt = Clock::now();
      if (activity == unknown && (linkDied_ || Clock::now() - seenAt > kLongestUnseen)) return true;
      pause = std::min(2 * pause, kLongestPause);
    }
  }

  /// Returns early if the link closes or the slot is released.
  void listenFor(Duration pause) noexcept {
    const TimePoint until = Clock::now() + pause;
    while (listen() && Clock::now() < until) {
    }
  }

  /// Waits for one slice. False if there is news.
  bool listen() noexcept {
    if (releaseIfServerWasLeft()) return false;
    return !pollFor(commit_.socket.get(), POLLIN, kSlice) || discardReply();
  }

  /// The reply's first bytes may come ahead of the commit. The server finds the end of its input,
  /// and closes the link, only after it. False once the link is closed.
  bool discardReply() noexcept {
    const Input input = discardInput(commit_.socket.get());
    if (input == Input::none) return true;
    if (input == Input::discarded) {
      if (!std::exchange(answered_, true)) stopSending(commit_.socket.get());
      return true;
    }
    ended_ = answered_ && input == Input::ended;
    linkDied_ = true;
    commit_.socket = Descriptor{};
    return false;
  }

  /// A pool's commits take turns, so that their questions cost one connection between them.
  SessionActivity look() noexcept {
    if (commit_.sessionId.empty()) return SessionActivity::unknown;
    while (!ended_) {
      if (!commit_.hold) return host_.askActivity(commit_.sessionId);
      if (!host_.asksAboutCommit.exchange(true)) {
        const SessionActivity activity = host_.askActivity(commit_.sessionId);
        host_.asksAboutCommit = false;
        return activity;
      }
      listen();
    }
    return SessionActivity::gone;
  }

  bool releaseIfServerWasLeft() noexcept {
    if (!commit_.hold || !host_.leftServerSince(commit_.connectedAt)) return false;
    release();
    return true;
  }

  void release() noexcept {
    commit_.socket = Descriptor{};
    commit_.hold.reset();
  }

  PoolHost& host_;
  AbandonedCommit commit_;
  bool linkDied_ = !commit_.socket;
  bool answered_ = false;
  bool ended_ = false;
};

}  // namespace

void followCommit(PoolHost& host, AbandonedCommit commit) noexcept {
  CommitFollower{host, std::move(commit)}.run();
}

}  // namespace hads::detail
