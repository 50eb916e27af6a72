#include "load/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hads::bench {

bool Plan::hasCase(std::string_view name) const {
  return cases.empty() || std::ranges::count(cases, name) > 0;
}

bool Plan::hasDatabase(std::string_view name) const {
  return databases.empty() || std::ranges::count(databases, name) > 0;
}

std::vector<test::ServerKind> Plan::servers() const {
  std::vector<test::ServerKind> kinds = test::serverKinds();
  std::erase_if(kinds, [this](test::ServerKind kind) {
    return kind == test::ServerKind::newestPostgres || !hasDatabase(test::kindName(kind));
  });
  return kinds;
}

std::string sqlSleep(test::ServerKind kind, std::string_view seconds) {
  return fmt::format("{}({})", test::isPostgres(kind) ? "pg_sleep" : "sleep", seconds);
}

}  // namespace hads::bench
