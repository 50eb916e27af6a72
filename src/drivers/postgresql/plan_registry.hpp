#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drivers/postgresql/wire.hpp"

namespace hads::detail::pg {

/// Names a statement that is prepared on the server. Zero for none.
using PlanId = std::uint64_t;
constexpr std::string_view kPlanPrefix = "hads_";

/// Whether the server says that one of the driver's prepared statements does not exist.
bool missesOurPlan(const PGresult* refusal) noexcept;

/// Numbers a connection's prepared statements, and knows which of them may no longer mean what
/// their text would mean now. Numbers only rise, so each kind of change is one threshold.
class PlanRegistry {
 public:
  explicit PlanRegistry(const Wire& wire);

  PlanId add() noexcept { return next_++; }
  /// Higher than every plan so far.
  PlanId next() const noexcept { return next_; }
  std::string nameOf(PlanId plan) const;

  /// To be called before `isFresh` or `add`. It catches up with the end of a transaction and, if
  /// asked, with the settings that the server reports.
  void refresh(bool withSettings);
  /// Whether nothing is known that could have made the plan wrong.
  bool isFresh(PlanId plan, bool dependsOnSettings) const noexcept {
    return plan >= firstFresh_ && (!dependsOnSettings || plan >= firstWithSettings_);
  }

  /// Whether the server still has a plan that has not been retired.
  bool exists(PlanId plan) const noexcept { return plan >= firstExisting_; }
  /// Zero while the role and the settings are those of a clean session. Otherwise a number that
  /// stays the same only as long as they do.
  std::uint64_t context() const noexcept { return context_; }

  /// Takes note of the tag of a command that has completed.
  void observe(std::string_view tag) noexcept;
  /// A command that has been queued may change the role, or a setting that bears on parsing.
  void noteSettingChange() noexcept { note({.settings = true}); }
  /// A reset will have restored the settings, and dropped the temporary tables, before the next
  /// statement is parsed.
  void noteReset() noexcept;
  /// Another session has changed the schema.
  void distrustAll() noexcept { firstFresh_ = next_; }
  /// The server has dropped every plan.
  void forgetAll() noexcept;

  /// Puts a plan on the list of those to deallocate along with a later statement.
  void retire(PlanId plan) noexcept;
  /// Takes a plan off that list, because the server refused or skipped its preparation.
  void neverMade(PlanId plan) noexcept { std::erase(retired_, plan); }
  std::size_t retiredCount() const noexcept { return retired_.size(); }
  std::vector<PlanId> takeRetired() noexcept;

 private:
  struct Changes {
    bool schema = false;
    bool settings = false;
  };

  /// The reported settings that bear on parsing. `search_path` is reported from PostgreSQL 18 on.
  static constexpr std::array kReportedSettings{"TimeZone", "DateStyle", "IntervalStyle",
                                                "standard_conforming_strings", "search_path"};

  void note(Changes changes) noexcept;
  void distrust(Changes changes) noexcept;

  const Wire& wire_;
  /// Random, so that behind a proxy a name can never stand for another client's statement.
  std::uint64_t salt_;
  PlanId next_ = 1;
  PlanId firstFresh_ = 1;
  PlanId firstWithSettings_ = 1;
  PlanId firstExisting_ = 1;
  std::vector<PlanId> retired_;

  std::uint64_t context_ = 0;
  std::uint64_t contexts_ = 0;

  std::array<std::string, kReportedSettings.size()> reportedSettings_;
  bool reportChangedSinceReset_ = false;
  /// What the end of the transaction numbered `changedIn_` may undo.
  Changes inTransaction_;
  std::uint64_t changedIn_ = 0;
  Changes sinceReset_;
};

}  // namespace hads::detail::pg
