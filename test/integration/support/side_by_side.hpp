#pragma once

#include <doctest/doctest.h>

#include <future>
#include <vector>

#include "support/database_server.hpp"

namespace hads::test {

/// Runs `check(kind)` for all kinds at once, since most of its time goes on waiting for servers.
template <typename Check>
void onAllKindsAtOnce(Check check) {
  std::vector<std::future<void>> runs;
  for (const ServerKind kind : serverKinds()) {
    runs.push_back(std::async(std::launch::async, [&check, kind] {
      INFO(kindName(kind));
      check(kind);
    }));
  }
  for (std::future<void>& each : runs) each.get();
}

}  // namespace hads::test
