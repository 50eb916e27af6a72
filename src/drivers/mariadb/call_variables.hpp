#pragma once

#include <map>
#include <span>
#include <string>

#include "hads/options.hpp"

namespace hads::detail::mariadb {

/// The user variables that stand for a call's settings. They are assigned ahead of the call's first
/// statement, and get their old values back ahead of the next statement that lacks them. No I/O.
class CallVariables {
 public:
  /// From names to SQL expressions.
  using Values = std::map<std::string, std::string>;

  /// Both throw `UsageError`.
  static void check(std::span<const CallSetting> settings) { CallVariables{}.want(settings); }
  void want(std::span<const CallSetting> settings);
  bool isDue() const noexcept { return isDue_; }
  /// The SET that makes the change, with a semicolon. Empty if none is due.
  std::string takeChange();
  /// The session has lost all its variables.
  void noteReset() noexcept;
  /// The session has so many names that a reset should clear them.
  bool hasPiledUp() const noexcept { return kept_.size() > kMostNames; }
  /// Differs when a variable has another type. MySQL fixes that as it prepares a statement.
  std::size_t types() const noexcept { return types_; }

  /// For statements of the driver's own, until `resume`.
  Values suspend() noexcept;
  void resume(Values values) noexcept;

 private:
  static constexpr std::size_t kMostNames = 256;

  Values wanted_;
  Values made_;
  /// The number of the variable that keeps each one's old value.
  std::map<std::string, std::size_t> kept_;
  std::size_t types_ = 0;
  bool isDue_ = false;
};

}  // namespace hads::detail::mariadb
