#pragma once

#include <cstdint>
#include <memory>
#include <source_location>
#include <span>
#include <string>
#include <string_view>

#include "platform/clock.hpp"
#include "session/link_watch.hpp"
#include "session/server_progress.hpp"

namespace hads::detail {

/// Stands for one SQL text. Never zero.
using StatementKey = std::uint64_t;

inline StatementKey statementKeyOf(std::string_view sql) noexcept {
  return std::hash<std::string_view>{}(sql) | 1U;
}

/// How a statement that only reads went.
struct ReadReport {
  StatementKey statement = 0;
  Duration elapsed{};
  /// The server refused it with `SqlErrorKind::serverFault`. Other failures are not reported.
  bool serverFault = false;
  /// It has been compared with another node already, or its `read` will do that.
  bool compared = false;
};

/// Something has been committed on a node, or may have been.
struct CommitReport {
  /// Empty if it is not known.
  std::string position{};
  /// The lines of the writes that have been acknowledged with it.
  std::span<const std::source_location> acknowledged{};
  /// Of the server that made it. It may be null.
  ServerProgress* server = nullptr;
  /// It was sent no earlier than this.
  TimePoint sentAt{};
  /// `position` is that of the commit itself, and not the end of the log a moment later.
  bool isExact = false;
};

/// Whoever judges a node's health from its traffic. Called from any thread, under no lock. This
/// class itself judges nothing, as suits a pool that belongs to no cluster.
class TrafficObserver {
 public:
  virtual ~TrafficObserver() = default;

  /// To be asked every 10 ms or so while a call that began at `started` is blocked on its socket.
  /// False if the node has gone down since, so that the call must give up.
  virtual bool stillWaiting(TimePoint /*started*/, TimePoint /*now*/) noexcept { return true; }
  /// The link broke by itself, rather than because we gave up on it.
  virtual void linkFailed(const std::string& /*cause*/) noexcept {}
  /// The server refused a write that the borrower had not made read-only.
  virtual void writeRefused() noexcept {}
  /// Has the server asked about a silent link, for as long as the caller keeps `watch`.
  virtual void watchLink(const std::shared_ptr<LinkWatch>& /*watch*/) noexcept {}
  /// Comes before the application hears of the commit.
  virtual void committed(const CommitReport& /*report*/) noexcept {}

  virtual void readEnded(const ReadReport& /*report*/) noexcept {}
  /// A statement that only reads, and is not hedged, is still waiting. True if that has now been
  /// counted against the node.
  virtual bool readIsLate(StatementKey /*statement*/, Duration /*waited*/) noexcept {
    return false;
  }
  /// A socket hung up or could not be opened, which may or may not be the node's fault.
  virtual void troubleSeen() noexcept {}
  virtual bool answersProbes() const noexcept { return true; }
};

}  // namespace hads::detail
