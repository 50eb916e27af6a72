#include "drivers/postgresql/own_statements.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace hads::detail::pg {

void OwnStatements::queuePrepares() {
  if (wanted_.empty()) [[likely]]
    return;
  preparing_ = std::exchange(wanted_, {});
  wire_.queue("BEGIN");
  for (const char* const sql : preparing_) {
    Statement& statement = statements_[sql];
    statement.plan = plans_.add();
    statement.name = plans_.nameOf(statement.plan);
    wire_.queued(PQsendPrepare(wire_.get(), statement.name.c_str(), sql, 0, nullptr));
  }
  wire_.queue("END");
}

bool OwnStatements::passPrepares(Waiter& waiter) {
  if (preparing_.empty()) [[likely]]
    return true;
  wire_.skip(1, waiter);
  for (const char* const sql : std::exchange(preparing_, {})) {
    if (wire_.refused() || !wire_.skip(1, waiter)) statements_.erase(sql);
  }
  return !wire_.refused() && wire_.skip(1, waiter);
}

void OwnStatements::queue(const char* sql, std::span<const char* const> parameters) {
  const int count = static_cast<int>(parameters.size());
  for (const char* const value : parameters)
    wire_.noteQueued(value != nullptr ? std::strlen(value) : 0);
  const auto found = statements_.find(sql);
  if (found != statements_.end() && plans_.exists(found->second.plan)) [[likely]] {
    wire_.queued(PQsendQueryPrepared(wire_.get(), found->second.name.c_str(), count,
                                     parameters.data(), nullptr, nullptr, 0));
    return;
  }
  if (mayPrepare && std::ranges::count(wanted_, sql) == 0) wanted_.push_back(sql);
  const std::string text{sql};
  wire_.queued(PQsendQueryParams(wire_.get(), wire_.commented(text), count, nullptr,
                                 parameters.data(), nullptr, nullptr, 0));
}

}  // namespace hads::detail::pg
