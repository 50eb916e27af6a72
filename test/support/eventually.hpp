#pragma once

#include <chrono>
#include <thread>

namespace hads::test {

/// Long enough for anything that works, on a busy machine and under a sanitizer.
inline constexpr std::chrono::seconds kPatience{30};

/// Polls until `predicate` holds; false if it still does not after `timeout`.
///
///     REQUIRE(eventually([&] { return relay.open() == 0; }));
template <typename Predicate>
[[nodiscard]] bool eventually(Predicate&& predicate,
                              std::chrono::milliseconds timeout = kPatience) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  std::chrono::milliseconds pause{1};
  while (!predicate()) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
    if (pause.count() < 16) pause *= 2;
  }
  return true;
}

}  // namespace hads::test
