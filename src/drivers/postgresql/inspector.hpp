#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drivers/postgresql/backend.hpp"
#include "endpoint/inspection.hpp"

namespace hads::detail::pg {

/// Asks only what an ordinary user may ask.
class Inspector final : public Inspection {
 public:
  Inspector(Backend& backend, const DriverConnection& connection) noexcept
      : backend_{backend}, connection_{connection} {}

  // replication_health.cpp
  CommitWaits commitWaits(Waiter& waiter) override;
  std::string whyNotReplicating(const ServerStatus& server, Waiter& waiter) override;
  // review.cpp
  ServerReview review(const ServerStatus& server, bool leadsReplicas, Waiter& waiter) override;
  // session_reports.cpp
  SessionReports reportOn(std::span<const std::string> sessionIds, Waiter& waiter) override;

 private:
  /// Its cells as the server spelled them; empty for NULL.
  using TextRow = std::vector<std::string>;

  std::vector<TextRow> ask(std::string_view sql, Waiter& waiter);
  /// Throws if there is no row.
  TextRow askOne(std::string_view sql, Waiter& waiter);
  static std::int64_t numberIn(std::string_view cell) noexcept;

  void reviewDurability(ServerReview& review, bool leadsReplicas, Waiter& waiter);
  void reviewPosition(ServerReview& review, const ServerStatus& server, Waiter& waiter);
  void reviewLimits(ServerReview& review, Waiter& waiter);

  Backend& backend_;
  const DriverConnection& connection_;
};

}  // namespace hads::detail::pg
