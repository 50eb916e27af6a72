#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <source_location>
#include <string>
#include <vector>

#include "session/statement_monitor.hpp"

namespace hads::detail {

struct CachedStatement;
class Link;
class SessionHost;

/// Tells a node's `StatementMonitor` what one session runs. It belongs to the session's thread, but
/// for `look`, which is all that its lock is ever contended by. A statement that the session has
/// run before costs no allocation and no look-up.
class StatementRecorder {
 public:
  StatementRecorder(SessionHost& host, Link& link) noexcept;
  StatementRecorder(const StatementRecorder&) = delete;
  StatementRecorder& operator=(const StatementRecorder&) = delete;
  ~StatementRecorder();

  /// `line` has the present borrower's line whenever a statement starts.
  void findBorrowerIn(const std::atomic<std::source_location>& line) noexcept { borrower_ = &line; }

  /// The statements of one exchange all start, and then end in the same order. `step` counts the
  /// scope's statements from zero.
  void start(CachedStatement& statement, std::size_t step, TimePoint now) {
    if (monitor_.isOn()) add(statement, step, now);
  }
  /// Of the statements that have started, only so many count: the others did not run, or run again.
  void countOnly(std::size_t first) noexcept { counted_ = first; }
  void end(Duration elapsed, bool failed) noexcept {
    if (ended_ < started_.size()) endNext(elapsed, failed);
  }
  void endLoan() noexcept {
    if (!started_.empty()) clear();
  }

  /// Shows the session as committing for as long as it lives.
  class Commit {
   public:
    explicit Commit(StatementRecorder& recorder) noexcept : recorder_{recorder} {
      recorder_.enter(RunningStatement::Phase::committing);
    }
    Commit(const Commit&) = delete;
    Commit& operator=(const Commit&) = delete;
    ~Commit() { recorder_.enter(RunningStatement::Phase::paused); }

   private:
    StatementRecorder& recorder_;
  };

  /// From any thread.
  StatementMonitor::BusySession look() const;

 private:
  struct Started {
    RunningStatement shown;
    std::size_t step = 0;
  };

  void add(CachedStatement& statement, std::size_t step, TimePoint now);
  void endNext(Duration elapsed, bool failed) noexcept;
  void enter(RunningStatement::Phase phase) noexcept;
  void clear() noexcept;

  SessionHost& host_;
  StatementMonitor& monitor_;
  Link& link_;
  const std::atomic<std::source_location>* borrower_ = nullptr;
  bool joined_ = false;
  std::size_t counted_ = SIZE_MAX;
  std::size_t ended_ = 0;

  /// The session's thread changes these under the lock, and reads them without it.
  mutable std::mutex mutex_;
  std::string sessionId_;
  /// The statements of the present exchange, or else of the borrower's last.
  std::vector<Started> started_;
};

}  // namespace hads::detail
