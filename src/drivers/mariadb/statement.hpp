#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drivers/mariadb/bindings.hpp"
#include "drivers/mariadb/bulk.hpp"
#include "drivers/mariadb/channel.hpp"
#include "drivers/mariadb/hidden_watch.hpp"
#include "drivers/mariadb/reply.hpp"
#include "hads/driver.hpp"

namespace hads::detail::mariadb {

/// A server-side prepared statement, prepared when it first runs and again whenever it has to be.
class PreparedStatement final : public DriverStatement {
 public:
  PreparedStatement(Channel& channel, HiddenWatch& watch, std::string sql, bool reusable);
  ~PreparedStatement() override;
  PreparedStatement(const PreparedStatement&) = delete;
  PreparedStatement& operator=(const PreparedStatement&) = delete;

  void execute(std::span<const Value> parameters, ResultWriter& out, Waiter& waiter) override;
  std::uint64_t executeBatch(std::span<const Value> parameters, std::size_t rows,
                             Waiter& waiter) override;
  void openStream(std::span<const Value> parameters, Waiter& waiter) override;
  bool fetch(ResultWriter& out, Waiter& waiter) override;
  void closeStream(Waiter& waiter) override;

  /// No column that it names will be altered.
  void noteFixedTypes() noexcept { hasFixedTypes_ = true; }

  // A run in two halves, so that other statements can be sent in between. They need a `Call`.

  /// Asks what must be known first, so no answer may be outstanding. False if the run needs a round
  /// trip of its own, or would fail.
  bool getReady(std::span<const Value> parameters);
  /// Whether it may leave something in the session that the next statement would find.
  bool mayChangeSession() const noexcept { return profile_.hidden.changesSession; }
  /// Its next run is for another borrower than the statements before it.
  void startLoan() noexcept { watch_.leftovers().endLoan(); }
  /// False if it sent nothing, because it is no longer ready.
  bool trySendAhead(std::span<const Value> parameters);
  /// False if the statement did not run, and must be prepared again.
  bool readAnswer(ResultWriter& out);

 private:
  struct Finish {
    void operator()(PreparedStatement* statement) const noexcept { statement->finish(); }
  };
  /// Calls `finish` when a run ends, by an exception too.
  using Finisher = std::unique_ptr<PreparedStatement, Finish>;

  /// Runs `rows` rows of parameters, up to the first result set. False if there is none.
  bool start(std::span<const Value> parameters, std::size_t rows, ResultWriter& out);
  bool tryStart(std::span<const Value> parameters, std::size_t rows, ResultWriter& out);
  void run(std::span<const Value> parameters, std::size_t rows, ResultWriter& out);
  void runInReadOnlyTransaction(std::span<const Value> parameters, ResultWriter& out);
  void planBatch(std::size_t rows, std::size_t width);
  void runPart(std::span<const Value> parameters, std::size_t rows, ResultWriter& out);
  /// False if several rows failed together and were undone, so that fewer may succeed.
  bool tryRows(std::span<const Value> parameters, std::size_t rows, ResultWriter& out);

  /// Whether it only reads or changes rows.
  bool isPlain() const noexcept;
  void bind(MYSQL_BIND* binds, std::size_t rows);
  bool awaitReply(ResultWriter& out);
  void readRest(ResultWriter& out);
  /// Runs `step`, which reads some of the answer, and tells the watch if the server refuses.
  template <class Step>
  bool watching(Step step);

  void prepare(std::size_t parameters);
  void checkCount(std::size_t given) const;
  bool outgrowsTypes(std::span<const Value> parameters);
  bool isPrepared() const noexcept;
  void release() noexcept;
  void finish() noexcept;

  Channel& channel_;
  HiddenWatch& watch_;
  std::string sql_;
  Profile profile_;
  bool reusable_;
  /// Its first word, in lower case.
  std::string verb_;
  bool changesRows_;
  /// The server cannot prepare it, so it is sent as text.
  bool asText_ = false;

  MYSQL_STMT* handle_ = nullptr;
  std::uint64_t generation_ = 0;
  bool hasFixedTypes_ = false;
  TimePoint preparedAt_;
  /// The channel's `lockEpoch` after the last run.
  std::uint64_t ranIn_ = 0;
  std::vector<Type> types_;
  std::size_t variableTypes_ = 0;
  BatchPlan plan_;
  /// The `lockEpoch` after the last batch that followed `plan_` to its end.
  std::uint64_t plannedIn_ = 0;
  Bindings bindings_;
  RowFormat format_;
  std::optional<Reply> reply_;
};

}  // namespace hads::detail::mariadb
