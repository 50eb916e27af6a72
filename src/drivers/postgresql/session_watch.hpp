#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "drivers/postgresql/wire.hpp"

namespace hads::detail::pg {

/// Notices changes of session state in what the server sends anyway: the settings that it reports,
/// and the tags of completed commands.
class SessionWatch {
 public:
  explicit SessionWatch(const Wire& wire) : wire_{wire} { restart(); }

  /// Takes the present state as the unchanged one.
  void restart();
  /// Takes note of a borrower's command. `sql` is the statement or script that held it.
  void observe(std::string_view tag, std::string_view sql) noexcept;

  /// `refusingWrites` says that the driver has turned `default_transaction_read_only` on.
  bool changed(bool refusingWrites) const noexcept;

 private:
  static constexpr const char* kReadOnly = "default_transaction_read_only";
  /// All that a client can change. `search_path` is reported from PostgreSQL 18 on.
  static constexpr std::array kReported{kReadOnly,
                                        "application_name",
                                        "client_encoding",
                                        "DateStyle",
                                        "IntervalStyle",
                                        "is_superuser",
                                        "scram_iterations",
                                        "search_path",
                                        "session_authorization",
                                        "standard_conforming_strings",
                                        "TimeZone"};

  const Wire& wire_;
  std::array<std::string, kReported.size()> unchanged_;
  bool commandChanged_ = false;
  /// The last exchange after which the settings were found unchanged. A borrower who ran nothing
  /// then costs no comparison.
  mutable std::uint64_t unchangedAfter_ = 0;
};

}  // namespace hads::detail::pg
