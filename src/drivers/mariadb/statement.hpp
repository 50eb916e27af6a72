#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drivers/mariadb/bindings.hpp"
#include "drivers/mariadb/channel.hpp"
#include "drivers/mariadb/reply.hpp"
#include "hads/driver.hpp"

namespace hads::detail::mariadb {

/// A server-side prepared statement, prepared when it first runs and again whenever it has to be.
class PreparedStatement final : public DriverStatement {
 public:
  PreparedStatement(Channel& channel, std::string sql, bool reusable);
  ~PreparedStatement() override;
  PreparedStatement(const PreparedStatement&) = delete;
  PreparedStatement& operator=(const PreparedStatement&) = delete;

  void execute(std::span<const Value> parameters, ResultWriter& out, Waiter& waiter) override;
  std::uint64_t executeBatch(std::span<const Value> parameters, std::size_t rows,
                             Waiter& waiter) override;
  void openStream(std::span<const Value> parameters, Waiter& waiter) override;
  bool fetch(ResultWriter& out, Waiter& waiter) override;
  void closeStream(Waiter& waiter) override;

  // A run in two halves, so that other statements can be sent in between. They need a `Call`.

  /// False if it sent nothing, because the run needs a round trip first or would fail.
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
  /// False if several rows failed together and were undone, so that fewer may succeed.
  bool tryRows(std::span<const Value> parameters, std::size_t rows, ResultWriter& out);

  /// Whether it only reads or changes rows.
  bool isPlain() const noexcept;
  void bind(MYSQL_BIND* binds, std::size_t rows);
  bool awaitReply(ResultWriter& out);
  void readRest(ResultWriter& out);

  void prepare(std::size_t parameters);
  void checkCount(std::size_t given) const;
  bool changesTypes(std::span<const Value> parameters);
  bool isPrepared() const noexcept;
  void release() noexcept;
  void finish() noexcept;

  Channel& channel_;
  std::string sql_;
  bool reusable_;
  /// Its first word, in lower case.
  std::string verb_;
  bool changesRows_;
  /// The server cannot prepare it, so it is sent as text.
  bool asText_ = false;

  MYSQL_STMT* handle_ = nullptr;
  std::uint64_t generation_ = 0;
  std::vector<Type> types_;
  Bindings bindings_;
  RowFormat format_;
  std::optional<Reply> reply_;
};

}  // namespace hads::detail::mariadb
