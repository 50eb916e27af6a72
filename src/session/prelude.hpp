#pragma once

#include <optional>

#include "hads/driver.hpp"
#include "session/link.hpp"

namespace hads::detail {

/// Decides whether the server will do for a call.
class ServerCheck {
 public:
  /// Whether that statement may run before the verdict is known, and so perhaps for nothing.
  virtual bool mayRisk(StatementKey statement) = 0;
  /// Throws unless it will do. `answer` is the server's progress, if that was asked for along with
  /// the statement. It may ask more over `link`.
  virtual void judge(std::optional<ServerStatus> answer, Link& link) = 0;

 protected:
  ~ServerCheck() = default;
};

/// What must come before the borrower's first statement. It shares that statement's round trip
/// where it can. If it fails, so does all that the borrower does afterwards.
struct Prelude {
  ServerCheck* check = nullptr;
  std::optional<TransactionOptions> begin{};
  /// A statement of hads's own, inside that transaction.
  std::optional<ExchangeStep> statement{};
};

}  // namespace hads::detail
