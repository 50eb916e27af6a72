#include <doctest/doctest.h>

#include "session/server_progress.hpp"

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

TEST_CASE("the first question to a replica follows its delay, up to a limit and back down") {
  ArrivalTime arrival;
  const auto askWhileItTakes = [&](Duration delay) {
    for (int write = 0; write < 200; ++write) arrival.note(arrival.get() >= delay, true);
    return arrival.get();
  };
  CHECK(std::chrono::abs(askWhileItTakes(700us) - 700us) <= 40us);
  CHECK(askWhileItTakes(1s) == 2ms);
  arrival.note(true, false);
  CHECK(arrival.get() == 2ms);
  CHECK(askWhileItTakes(0us) == 0us);
}

}  // namespace
}  // namespace hads::detail
