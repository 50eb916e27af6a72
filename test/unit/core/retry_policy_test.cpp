#include "calls/retry_policy.hpp"

#include <doctest/doctest.h>

#include <vector>

#include "hads/error.hpp"

namespace hads::detail {
namespace {

using Action = RetryDecision::Action;

struct RetryRule {
  const char* situation;
  FailedAttempt attempt;
  Action action;
};

TEST_CASE("whether work runs again, and which error the caller gets") {
  using enum Failure;
  using enum Action;
  const std::vector<RetryRule> rules{
      {"a lost link", {.failure = linkLost}, runAgain},
      {"a lost link, whatever the budget", {.failure = linkLost, .budgetLeft = false}, runAgain},
      {"the ninth lost link", {.failure = linkLost, .times = 9}, runAgain},
      {"the tenth lost link", {.failure = linkLost, .times = 10}, rethrow},
      {"a lost link with no time left", {.failure = linkLost, .timeLeft = false}, rethrow},
      {"one crashed server", {.failure = linkLost, .times = 2, .crashes = 1}, runAgain},
      {"two crashed servers", {.failure = linkLost, .times = 2, .crashes = 2}, reportCrashes},
      {"a timeout", {.failure = timeout}, runAgainFromBudget},
      {"a timeout with no budget", {.failure = timeout, .budgetLeft = false}, rethrow},
      {"the third timeout", {.failure = timeout, .times = 3}, rethrow},
      {"a stop request", {.failure = cancelled}, rethrow},
      {"no node", {.failure = unavailable}, rethrow},
      {"the hundredth deadlock", {.failure = conflict, .times = 100}, runAgain},
      {"a syntax error", {.failure = other, .hasOtherNode = true}, rethrow},
      {"a read that writes", {.failure = readOnly}, rethrow},
      {"a demoted primary", {.failure = readOnly, .isWrite = true, .times = 5}, runAgain},
      {"a refusal by the primary",
       {.failure = readOnly, .isWrite = true, .stillPrimary = true},
       runAgain},
      {"its third refusal",
       {.failure = readOnly, .isWrite = true, .times = 3, .stillPrimary = true},
       rethrow},
      {"a missing table", {.failure = nodeError, .hasOtherNode = true}, runAgain},
      {"on the second node too", {.failure = nodeError, .times = 2, .hasOtherNode = true}, rethrow},
      {"with no other node", {.failure = nodeError}, rethrow},
      {"in a write", {.failure = nodeError, .isWrite = true, .hasOtherNode = true}, rethrow},
      {"a lost COMMIT", {.failure = outcomeUnknown, .isWrite = true}, rethrow},
      {"with a commit table",
       {.failure = outcomeUnknown, .isWrite = true, .canSettle = true},
       runAgain},
      {"a lost link while settling", {.failure = linkLost, .inDoubt = true}, runAgain},
      {"no node to settle it", {.failure = unavailable, .inDoubt = true}, reportUnknown},
      {"any other end of settling", {.failure = other, .inDoubt = true}, reportUnknown},
      {"a lost link after DDL", {.failure = linkLost, .committedEarly = true}, reportUnknown},
      {"a deadlock after DDL", {.failure = conflict, .committedEarly = true}, rethrow},
      {"a lost link after a nested write",
       {.failure = linkLost, .nestedWrite = true},
       reportUnknown},
      {"a deadlock after a nested write", {.failure = conflict, .nestedWrite = true}, rethrow},
      {"a lost COMMIT after one",
       {.failure = outcomeUnknown, .nestedWrite = true, .canSettle = true},
       runAgain},
      {"a nested call that gave up", {.failure = linkLost, .fromNestedCall = true}, rethrow},
  };
  for (const RetryRule& rule : rules) {
    INFO(std::string{rule.situation});
    CHECK(decideRetry(rule.attempt).action == rule.action);
  }
}

TEST_CASE("work that may have committed never runs again, and is never said not to have") {
  for (int failure = 0; failure <= static_cast<int>(Failure::other); ++failure) {
    for (unsigned flags = 0; flags < 64; ++flags) {
      const auto flag = [flags](unsigned bit) { return (flags >> bit & 1U) != 0; };
      const FailedAttempt attempt{.failure = static_cast<Failure>(failure),
                                  .isWrite = flag(0),
                                  .timeLeft = flag(1),
                                  .fromNestedCall = flag(2),
                                  .nestedWrite = flag(3),
                                  .committedEarly = !flag(3),
                                  .stillPrimary = flag(4),
                                  .hasOtherNode = flag(5)};
      const bool claimsNoCommit = attempt.failure <= Failure::unavailable;
      CHECK(decideRetry(attempt).action ==
            (claimsNoCommit ? Action::reportUnknown : Action::rethrow));
    }
  }
}

TEST_CASE("conflicts and repeated lost links pause for longer each time, up to a limit") {
  using namespace std::chrono_literals;
  const auto pause = [](Failure failure, int times) {
    return decideRetry({.failure = failure, .times = times}).longestPause;
  };
  CHECK(pause(Failure::linkLost, 2) == 0ms);
  CHECK(pause(Failure::linkLost, 3) == 2ms);
  CHECK(pause(Failure::conflict, 1) == 500us);
  CHECK(pause(Failure::conflict, 1000) == 64ms);
}

TEST_CASE("an error is the node's or the statement's by its kind") {
  const auto of = [](SqlErrorKind kind) {
    return classify(std::make_exception_ptr(SqlError{"", kind}));
  };
  using enum SqlErrorKind;
  for (const auto kind : {serverFault, lockTimeout, undefinedTable, permissionDenied}) {
    CHECK(of(kind) == Failure::nodeError);
  }
  for (const auto kind : {other, syntax, uniqueViolation, checkViolation, interrupted}) {
    CHECK(of(kind) == Failure::other);
  }
  CHECK(of(deadlock) == Failure::conflict);
  CHECK(classify(std::make_exception_ptr(std::logic_error{""})) == Failure::other);
}

}  // namespace
}  // namespace hads::detail
