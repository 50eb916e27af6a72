#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "drivers/postgresql/plan_registry.hpp"
#include "drivers/postgresql/wire.hpp"

namespace hads::detail::pg {

/// The driver's own commands in a pipeline, such as the COMMIT between two reads. Parsing those
/// would cost as much as the reads, so one that has been used is prepared with the next pipeline.
class OwnStatements {
 public:
  OwnStatements(Wire& wire, PlanRegistry& plans) : wire_{wire}, plans_{plans} {}

  /// Whether statements may be left on the server.
  bool mayPrepare = false;

  /// These go first in a pipeline, so that it is known which of them the server has.
  /// Parsing takes a snapshot, so they have a transaction of their own, and wait for a pipeline
  /// that begins outside any other.
  void queuePrepares();
  /// False if one was refused.
  bool passPrepares(Waiter& waiter);
  /// One command, whose parameters are all text. `sql` must last as long as the program.
  void queue(const char* sql, std::span<const char* const> parameters = {});

 private:
  struct Statement {
    PlanId plan = 0;
    std::string name{};
  };

  Wire& wire_;
  PlanRegistry& plans_;
  /// By the address of the text.
  std::unordered_map<const char*, Statement> statements_;
  std::vector<const char*> wanted_;
  std::vector<const char*> preparing_;
};

}  // namespace hads::detail::pg
