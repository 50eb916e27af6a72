#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "hads/conversion.hpp"
#include "hads/detail/callback.hpp"
#include "hads/detail/owned.hpp"
#include "hads/detail/record.hpp"
#include "hads/error.hpp"
#include "hads/export.hpp"
#include "hads/list.hpp"
#include "hads/native_handle.hpp"
#include "hads/options.hpp"
#include "hads/result_set.hpp"
#include "hads/sql.hpp"
#include "hads/table_name.hpp"

namespace hads {

namespace detail {
class CallScope;
class SessionRef;
class Session;
struct ConnectionAccess;

/// The lender's side of one borrow.
class Loan {
 public:
  /// Ends the borrow. `used` is false if the borrower never touched the session.
  virtual void giveBack(bool used) noexcept = 0;

 protected:
  ~Loan() = default;
};

/// Takes rows of any type, and passes each on as values.
class HADS_API RowSink {
 public:
  /// The members of a struct go to `columns` as those of `Row::as` come from them.
  template <class Rows>
  void addAll(Rows&& rows, std::span<const std::string> columns = {}) {
    std::optional<MemberOrder> order;
    for (const auto& row : rows) {
      using T = std::remove_cvref_t<decltype(row)>;
      if constexpr (Struct<T>) {
        if (kMemberNames<T>.size() == columns.size()) {
          if (!order) order = matchMembers(kMemberNames<T>, viewsOf(columns));
          addInOrder(row, *order);
          continue;
        }
      }
      add(row);
    }
  }

 protected:
  ~RowSink() = default;

 private:
  static std::vector<std::string_view> viewsOf(std::span<const std::string> names) {
    return {names.begin(), names.end()};
  }

  template <class T>
  void addInOrder(const T& row, const MemberOrder& order) {
    const auto reorder = [&](const std::array<Value, kMemberNames<T>.size()>& members) {
      std::array<Value, kMemberNames<T>.size()> values;
      for (std::size_t i = 0; i < values.size(); ++i) values[order[i]] = members[i];
      addRow(values);
    };
    withFields(row, [&](const auto&... fields) { reorder({toValue(fields)...}); });
  }
  void add(const Row& row);
  template <class T>
  void add(const T& row) {
    const auto addAny = [this](const auto&... fields) {
      withPlainValues([this](Parameters values) { addRow(values); }, fields...);
    };
    if constexpr (Record<T>) {
      withFields(row, addAny);
    } else {
      addAny(row);
    }
  }
  /// The values last for this call.
  virtual void addRow(Parameters values) = 0;

  std::vector<Value> fields_;
};

/// The parameters of every row of a batch.
class HADS_API Batch final : public RowSink {
 public:
  const Cells& cells() const noexcept { return cells_; }
  std::size_t rows() const noexcept { return rows_; }

 private:
  void addRow(Parameters values) override;

  Cells cells_;
  std::size_t rows_ = 0;
};

/// The rows of a `copyIn`.
struct RowSource {
  std::function<void(RowSink&)> feed;
  /// Whether feeding them again would give the same rows.
  bool repeatable;
};
}  // namespace detail

/// The argument for a procedure's OUT parameter.
inline constexpr std::nullopt_t kOut = std::nullopt;

/// Names the column whose value the database generates.
struct GeneratedKey {
  detail::OwnedText column;
};

// A statement, stream or transaction belongs to its connection's thread, and follows the
// connection when that is moved. Once the connection has gone back, using one throws `UsageError`
// and destroying one does nothing.

/// One SQL text, to be run many times. Its functions are those of `Connection`.
class HADS_API Statement {
 public:
  template <class... Args>
  std::uint64_t execute(const Args&... args) {
    return query(args...).affected();
  }
  template <class... Args>
  ResultSet query(const Args&... args) {
    return detail::withValues([this](detail::Parameters values) { return run(values); }, args...);
  }
  template <class T, class... Args>
  T queryOne(const Args&... args) {
    return query(args...).template only<T>();
  }

 private:
  friend class Connection;

  Statement(std::shared_ptr<detail::SessionRef> ref, std::string_view sql)
      : sessionRef_{std::move(ref)}, sql_{sql} {}

  ResultSet run(detail::Parameters values);

  std::shared_ptr<detail::SessionRef> sessionRef_;
  std::string sql_;
};

/// The rows of a query, fetched as they are read. Its connection runs nothing else until the last
/// row has been passed, or the stream is closed or destroyed.
class HADS_API Stream {
 public:
  class Iterator {
   public:
    using value_type = Row;
    using difference_type = std::ptrdiff_t;

    const Row& operator*() const noexcept { return *row_; }
    const Row* operator->() const noexcept { return row_; }
    Iterator& operator++() {
      row_ = stream_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const noexcept { return row_ == nullptr; }

   private:
    friend class Stream;

    explicit Iterator(Stream& stream) : stream_{&stream}, row_{stream.next()} {}

    Stream* stream_;
    const Row* row_;
  };

  Stream(Stream&& other) noexcept = default;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  const Columns& columns() const noexcept { return row_.columns(); }

  /// The next row, or null after the last. It lasts until the next call: copy it to keep it.
  const Row* next();
  /// Goes on from the rows that have been read.
  Iterator begin() { return Iterator{*this}; }
  static std::default_sentinel_t end() noexcept { return {}; }

  /// Discards the rows that are left.
  void close();

 private:
  friend class Connection;

  Stream(std::shared_ptr<detail::SessionRef> ref, std::uint64_t id, ResultSet first) noexcept;

  void show(ResultSet rows) noexcept;
  void abandon() noexcept;

  std::shared_ptr<detail::SessionRef> sessionRef_;
  /// Zero once it has ended.
  std::uint64_t id_;
  Row row_;
  /// The cells of `row_`'s table that are still to be read.
  std::size_t nextCell_ = 0;
  std::size_t endCell_ = 0;
};

/// Covers what its connection runs from `Connection::begin` on, and rolls that back unless it is
/// committed. One that is begun inside another is a savepoint.
class HADS_API Transaction {
 public:
  Transaction(Transaction&& other) noexcept = default;
  Transaction& operator=(Transaction&& other) noexcept;
  /// Waits half a second at most for the rollback, then gives the link up, which also rolls back.
  ~Transaction();

  /// Ends the transaction even if it throws. Never returns for work that was rolled back.
  void commit();
  /// Does nothing if the transaction has ended.
  void rollback();

 private:
  friend class Connection;

  Transaction(std::shared_ptr<detail::SessionRef> ref, std::uint64_t id) noexcept
      : sessionRef_{std::move(ref)}, id_{id} {}

  void abandon() noexcept;

  std::shared_ptr<detail::SessionRef> sessionRef_;
  std::uint64_t id_;
};

/// A borrowed connection, which goes back to its pool when it is destroyed. It is for one thread
/// at a time, may move between threads, and may outlive its data source.
///
/// The arguments of a statement are bound to its `?` placeholders, in order. One plain struct,
/// tuple, `std::span<const Value>` or `std::vector<Value>` stands for all the arguments.
class HADS_API Connection {
 public:
  /// The connection that `read` or `write` lends stays where it is: moving from it gives a closed
  /// connection, and assigning to it does nothing.
  Connection(Connection&& other) noexcept { takeFrom(other); }
  Connection& operator=(Connection&& other) noexcept;
  ~Connection() {
    if (loan_ != nullptr) loan_->giveBack(used_);
  }

  /// Returns the rows inserted, deleted, or matched by an update.
  template <class... Args>
  std::uint64_t execute(detail::SqlText sql, const Args&... args) {
    return query(sql, args...).affected();
  }

  template <class... Args>
  ResultSet query(detail::SqlText sql, const Args&... args) {
    return detail::withValues([&](detail::Parameters values) { return run(sql, values); }, args...);
  }

  ResultSet query(const Sql& sql) { return run(sql.text(), sql.arguments()); }

  /// Runs the statements in order, in one round trip where the database allows it, and returns a
  /// result for each. With no transaction open, they run in one of their own. It stops at the first
  /// error, and `SqlError::details` says which statement failed.
  std::vector<ResultSet> pipeline(std::span<const Sql> statements);

  /// The only row, as by `Row::as`. Throws `ConversionError` unless there is exactly one.
  template <class T, class... Args>
  T queryOne(detail::SqlText sql, const Args&... args) {
    return query(sql, args...).template only<T>();
  }

  /// Like `queryOne`, but gives nothing if there is no row.
  template <class T, class... Args>
  std::optional<T> queryOptional(detail::SqlText sql, const Args&... args) {
    ResultSet rows = query(sql, args...);
    if (rows.empty()) return std::nullopt;
    return std::optional<T>{std::in_place, std::move(rows).template only<T>()};
  }

  /// Runs an INSERT and returns the key generated for its first row, or nothing if it made none.
  template <class T = std::int64_t, class... Args>
  std::optional<T> insert(const GeneratedKey& key, detail::SqlText sql, const Args&... args) {
    const ResultSet keys = detail::withValues(
        [&](detail::Parameters values) { return runInsert(key, sql, values); }, args...);
    if (keys.empty()) return std::nullopt;
    return keys[0].template unpack<T, false>();
  }

  /// Runs a statement for each of `rows`: tuples, plain structs or single values. With no
  /// transaction open, it runs in one of its own. Returns the rows affected.
  template <class Rows>
  std::uint64_t executeBatch(std::string_view sql, Rows&& rows) {
    detail::Batch batch;
    batch.addAll(std::forward<Rows>(rows));
    return runBatch(sql, batch);
  }

  template <class... Args>
  [[nodiscard]] Stream stream(detail::SqlText sql, const Args&... args) {
    return detail::withValues([&](detail::Parameters values) { return openStream(sql, values); },
                              args...);
  }

  /// Stores `rows`, which are as for `executeBatch`, in bounded memory: all or none. Returns
  /// how many. Structs are matched with `columns` as by `Row::as`. A `write` does not run again
  /// once it has begun to read a single-pass range.
  template <class Rows>
  std::uint64_t copyIn(const TableName& table, const std::vector<std::string>& columns,
                       Rows&& rows) {
    constexpr bool kRepeatable =
        std::ranges::forward_range<Rows&> || std::same_as<std::remove_cvref_t<Rows>, ResultSet>;
    return runCopyIn(table, columns,
                     {[&](detail::RowSink& sink) { sink.addAll(rows, columns); }, kRepeatable});
  }

  /// Those columns of every row of a table or a view, in no particular order.
  [[nodiscard]] Stream copyOut(const TableName& table, const std::vector<std::string>& columns);

  /// Runs a `CALL`. Pass `kOut` for each OUT parameter.
  template <class... Args>
  Results call(detail::SqlText sql, const Args&... args) {
    return detail::withValues([&](detail::Parameters values) { return runCall(sql, values); },
                              args...);
  }

  /// Runs several statements, as they are written, up to the first error. It has no placeholders.
  Results executeScript(std::string_view sql);

  [[nodiscard]] Statement prepare(std::string_view sql);

  /// Inside another `Transaction` or a `write`, it sets a savepoint and takes no options.
  [[nodiscard]] Transaction begin(const TransactionOptions& options = {});
  /// End a transaction that `autoCommit=false` or SQL text began. With none open they do nothing.
  void commit();
  void rollback();
  bool inTransaction();

  /// Limits each later statement of this borrow, in place of `queryTimeout`. Zero for no limit.
  void setTimeout(Duration timeout);
  /// A stop request ends the running statement and fails later ones, with `Cancelled`.
  void setStopToken(std::stop_token stop);

  /// Calls `work` with the client library's handle, for blocking calls on this thread, and returns
  /// its result. `Handle` is `PGconn`, `MYSQL` or `sqlite3`; the wrong one throws `UsageError`.
  /// Afterwards the session counts as changed, and a `write` does not run again.
  template <class Handle, class Function>
  auto withNativeHandle(Function&& work) {
    using Result = std::remove_cvref_t<std::invoke_result_t<Function&, Handle*>>;
    detail::checkWork<Result, Handle*>();
    if constexpr (std::is_void_v<Result>) {
      runNative(detail::libraryOf<Handle>(),
                [&work](void* handle) { std::invoke(work, static_cast<Handle*>(handle)); });
    } else {
      std::optional<Result> result;
      withNativeHandle<Handle>([&](Handle* handle) { result.emplace(std::invoke(work, handle)); });
      return std::move(*result);  // NOLINT(bugprone-unchecked-optional-access): the work has run.
    }
  }

  /// Lasts until the connection goes back.
  std::string_view nodeName() const;

  /// Cleans up on this thread and gives the connection back, even if it throws. Several errors
  /// are chained as `std::nested_exception`s. Closing twice does nothing.
  void close();

 private:
  friend struct detail::ConnectionAccess;

  Connection(detail::Loan* loan, detail::Session* session, bool readOnly) noexcept
      : loan_{loan}, session_{session}, readOnly_{readOnly} {}

  void takeFrom(Connection& other) noexcept {
    if (other.scope_ != nullptr) return;
    loan_ = std::exchange(other.loan_, nullptr);
    session_ = std::exchange(other.session_, nullptr);
    readOnly_ = other.readOnly_;
    used_ = std::exchange(other.used_, false);
  }

  detail::Session& session();
  /// The same, once the commands that its call has held back for the first statement have run.
  detail::Session& use();

  ResultSet run(std::string_view sql, detail::Parameters values);
  ResultSet runInsert(const GeneratedKey& key, std::string_view sql, detail::Parameters values);
  std::uint64_t runBatch(std::string_view sql, const detail::Batch& batch);
  std::uint64_t runCopyIn(const TableName& table, std::span<const std::string> columns,
                          const detail::RowSource& source);
  void runNative(detail::NativeLibrary library, const std::function<void(void*)>& work);
  Results runCall(std::string_view sql, detail::Parameters values);
  Stream openStream(std::string_view sql, detail::Parameters values);

  detail::Loan* loan_ = nullptr;
  detail::Session* session_ = nullptr;
  detail::CallScope* scope_ = nullptr;
  bool readOnly_ = false;
  bool used_ = false;
};

}  // namespace hads
