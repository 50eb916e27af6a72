#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "hads/filter.hpp"
#include "session/link.hpp"
#include "session/statement_cache.hpp"
#include "session/transactions.hpp"

namespace hads::detail {

/// Runs the statements of one session, reports them, and remembers what they left behind.
class StatementRunner {
 public:
  using StreamId = std::uint64_t;

  StatementRunner(SessionHost& host, Link& link, Transactions& transactions) noexcept;

  void run(std::string_view sql, std::span<const Value> values, ResultWriter& out);
  void runScript(std::string_view sql, ResultWriter& out);
  std::uint64_t runBatch(std::string_view sql, std::span<const Value> values, std::size_t rows);
  /// Has the driver check `sql` as far as it can without running it.
  void prepare(std::string_view sql);
  /// An INSERT with a clause that returns `column`, on the databases that have one.
  std::optional<std::string> withReturning(std::string_view sql, std::string_view column) const;

  /// Writes the first rows.
  StreamId openStream(std::string_view sql, std::span<const Value> values, ResultWriter& out);
  /// Writes more rows, perhaps none. False, and the stream has ended, after the last.
  bool fetch(StreamId stream, ResultWriter& out);
  bool isOpen(StreamId stream) const noexcept { return stream == streamId_; }
  /// Discards what is left of the stream, if there is one.
  void closeStream(Pace pace);
  /// The same where a rollback follows, so that a cancel can do no harm.
  void cancelStream();
  /// Throws while a stream is open.
  void requireNoStream() const;

  bool hasUnreadRows() const noexcept { return streamed_.has_value(); }
  bool needsReset() const noexcept { return needsReset_; }
  void noteReset() noexcept;
  void endLoan() noexcept {
    streamId_ = 0;
    askedReadOnly_ = false;
  }
  /// Before the link closes.
  void dropStatements() noexcept;

 private:
  /// One run of one statement.
  struct Execution {
    CachedStatement& statement;
    TimePoint started{};
    Stakes stakes{};
    bool inTransaction = false;
    std::uint64_t rows = 0;
  };

  CachedStatement& lookUp(std::string_view sql, std::optional<std::size_t> arguments);
  void requireReady() const;
  Execution announce(CachedStatement& statement);
  void admit(Execution& execution);
  void makePrepared(CachedStatement& statement, Waiter& waiter);
  Stakes stakesOf(const SqlEffects& effects, bool inTransaction) const noexcept;
  template <class Step>
  void execute(Execution& execution, const ResultWriter& out, Step step);

  /// With `opening`, the parameters, it starts the query first.
  void fetchMore(Execution execution, ResultWriter& out, const std::span<const Value>* opening);
  void endStream(Pace pace, bool mayCancel);
  void discardRows(const Execution& execution, Pace pace, bool cancel);
  void dropRows(const Execution& execution) noexcept;

  /// Call it from a handler.
  [[noreturn]] void fail(const Execution& execution);
  void finish(const Execution& execution, const std::exception_ptr& error = {});
  void report(CachedStatement& statement, const Outcome& outcome);
  StatementInfo infoOf(CachedStatement& statement) const;

  SessionHost& host_;
  Link& link_;
  Transactions& transactions_;
  StatementCache cache_;

  /// The query that the driver has more rows of.
  std::optional<Execution> streamed_;
  /// Set until the borrower has passed the last row, so that the rules do not depend on how many
  /// rows a driver fetches at once.
  StreamId streamId_ = 0;
  StreamId lastStreamId_ = 0;

  bool needsReset_ = false;
  bool changedDatabase_ = false;
  bool askedReadOnly_ = false;
};

}  // namespace hads::detail
