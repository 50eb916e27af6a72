#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "hads/detail/owned.hpp"
#include "hads/export.hpp"
#include "hads/sql.hpp"

namespace hads {

using Duration = std::chrono::nanoseconds;

enum class Access {
  any,    ///< For a borrow, what `Config::borrowFrom` says.
  read,   ///< A replica if one can serve, else the primary. Writes are refused.
  write,  ///< The primary.
};

enum class Isolation {
  serverDefault,
  readUncommitted,
  readCommitted,
  repeatableRead,
  serializable
};

/// Which writes a read must see.
enum class Consistency {
  ownWrites,  ///< Those that this data source had finished when the read began.
  latest,     ///< Those that any process had finished by then.
  eventual,   ///< None: any replica within `maxLag` will do.
};

struct TransactionOptions {
  Isolation isolation = Isolation::serverDefault;
  bool readOnly = false;
};

/// Stands for one committed write, so that a later read can insist on seeing it. A plain value:
/// it holds no secret, and its text may be sent to another process.
class HADS_API WriteToken {
 public:
  /// Stands for no write: any node satisfies it.
  WriteToken() = default;

  /// Reads what `text()` gave. Throws `UsageError` for anything else.
  static WriteToken parse(std::string_view text);

  /// Letters, digits, `.`, `-` and `_` only, so it fits a cookie or a URL as it is.
  const std::string& text() const noexcept { return text_; }

 private:
  std::string text_;
};

/// A server setting for one call: a configuration parameter on PostgreSQL, and a user variable on
/// MySQL and MariaDB. It owns its name and its value. Immutable, so safe from any thread.
class CallSetting {
 public:
  template <class T>
  CallSetting(std::string_view name, const T& value) : kept_{name, detail::toValue(value)} {}

  std::string_view name() const noexcept { return kept_.text(); }
  const Value& value() const noexcept { return kept_.arguments().front(); }

 private:
  Sql kept_;
};

/// Options of one `getConnection`, `read` or `write`. What it points to must outlive that call.
/// A call made inside the work of a `read` or `write` is also bound by that call's timeout and stop
/// token.
struct Options {
  /// The node, group or cluster to use. It keeps a copy of any text, and reads as a `string_view`.
  detail::OwnedText target{};
  /// `Access::write` sends a `read` to the primary. A `write` refuses `Access::read`.
  Access access = Access::any;
  /// Replaces `maxWait`. On `read` and `write` it also limits the statements.
  std::optional<Duration> timeout{};
  /// Ends the wait for a connection and, on `read` and `write`, the statements.
  detail::Owned<std::stop_token> stop{};
  /// The level of a `write`'s transaction. With it, a `read` runs as one read-only transaction. On
  /// a borrowed connection, it is the level of each transaction that names none.
  Isolation isolation = Isolation::serverDefault;
  /// Receives the token of a `write`'s commit. A `read` first waits for the token that is there,
  /// then moves it on to what its server had applied. `getConnection` refuses it.
  WriteToken* token = nullptr;
  /// Use only a node on which this write is visible.
  const WriteToken* after = nullptr;
  /// False keeps each statement of a `read` on one node, however late it is.
  bool hedge = true;
  /// Replaces `Config::consistency`.
  std::optional<Consistency> consistency{};
  /// They hold for each statement of this call, on any node, and for no other call.
  detail::Owned<std::vector<CallSetting>> settings{};
  /// A `write` is applied at most once for this key within `commitRetention`, and else throws
  /// `AlreadyApplied`. It needs a commit table. Empty for none.
  detail::Owned<std::string> idempotencyKey{};
};

namespace detail {
/// Building the default options for each borrow would add a quarter to its time.
inline const Options kNoOptions{};
}  // namespace detail

}  // namespace hads
