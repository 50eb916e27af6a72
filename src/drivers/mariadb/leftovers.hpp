#pragma once

#include <functional>
#include <string>
#include <utility>

#include "drivers/mariadb/channel.hpp"
#include "drivers/mariadb/mentions.hpp"
#include "sqltext/scanner.hpp"

namespace hads::detail::mariadb {

/// The server remembers the results of earlier statements, such as `LAST_INSERT_ID()`. This clears
/// those of earlier borrowers, just before a statement that asks for one, so that no other
/// statement pays for it. Whatever may talk to the server needs a `Call`.
class Leftovers {
 public:
  explicit Leftovers(Channel& channel) noexcept : channel_{channel} {}

  /// `renew` makes the session as new, which is the only way to clear `LASTVAL()`.
  void renewWith(std::function<void()> renew) noexcept { renew_ = std::move(renew); }
  void endLoan() noexcept { loanEnded_ = true; }

  /// Must come last before a statement, since the driver's other queries leave results too.
  void clear(const Recall& asked) {
    if (loanEnded_) startLoan();
    if (asked != Recall{}) [[unlikely]]
      clearAsked(asked);
  }
  void starts(const SqlEffects& text, const Mentions& mentions) noexcept;
  /// The answer to a statement has ended, with a count or in another way, or is left to a stream.
  void ended(const SqlEffects& text, const Mentions& mentions, bool withCount) noexcept;
  void noteReset() noexcept { used_ = stale_.sequences = false; }

 private:
  void startLoan() noexcept;
  void clearAsked(const Recall& asked);
  /// An expression for the last key that the borrower has made, or zero.
  std::string ownKey() const;

  Channel& channel_;
  std::function<void()> renew_;
  bool loanEnded_ = false;
  /// Whether any statement has run since the session was opened or reset.
  bool used_ = false;
  bool ranInLoan_ = false;
  /// What may still be an earlier borrower's.
  Recall stale_;
  /// The borrower's last statement gave a count of zero.
  bool changedNothing_ = false;
};

}  // namespace hads::detail::mariadb
