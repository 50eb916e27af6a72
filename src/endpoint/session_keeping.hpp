#pragma once

#include <span>
#include <string>
#include <string_view>

#include "hads/driver.hpp"
#include "sqltext/scanner.hpp"

namespace hads::detail {

/// Knows which statements can change a session behind their text. Its connection counts those in
/// `sessionChanged`.
class SessionKeeping {
 public:
  /// Announces a borrower's statement or script, or the init SQL. No I/O.
  virtual void willRun(std::string_view sql, const SqlEffects& effects) = 0;
  /// Whether the server has shown that the statement calls none of the application's functions.
  virtual bool runsNoUserCode(std::string_view sql, const SqlEffects& effects) = 0;
  /// Whatever runs next is another borrower's. No I/O.
  virtual void endLoan() noexcept = 0;
  /// Whether a reset is due whatever `resetOnReturn` says: other clients use the same server
  /// session, or it has a call's settings.
  virtual bool mustBeLeftClean() const noexcept = 0;

  /// Takes the state that `initSql` has just made as the one that `restore` goes back to.
  virtual void keepState(std::span<const std::string> initSql, Waiter& waiter) = 0;
  /// False if only a `reset` and another run of the init SQL can bring that state back.
  /// `surelyChanged` says that there is more than a suspicion.
  virtual bool restore(bool surelyChanged, Waiter& waiter) = 0;

 protected:
  ~SessionKeeping() = default;
};

}  // namespace hads::detail
