#include "cluster/election.hpp"

#include <doctest/doctest.h>

#include <array>

#include "support/fake_clock.hpp"

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

/// Three nodes, a, b and c, of which c is always a replica.
struct ThreeNodes {
  test::FakeClock clock;
  Election election{false};
  std::array<Observation, 3> seen{};
  std::array<Candidate, 3> candidates{{{"a", Role::automatic, clock.now(), seen.data()},
                                       {"b", Role::automatic, clock.now(), &seen[1]},
                                       {"c", Role::automatic, clock.now(), &seen[2]}}};
  ElectionResult result;

  ThreeNodes() { says(2, false); }

  void says(std::size_t node, bool writable, std::uint64_t epoch = 0) {
    Observation& o = seen.at(node);
    o.server = ServerStatus{writable, std::to_string(node), epoch > 0 ? "one" : "", epoch, "", ""};
    o.verdict = {.state = NodeState::up, .answering = true};
    o.checkedAt = o.askedAt = o.answeredAt = clock.advance(1ms);
    o.writableSince = writable ? std::min(o.writableSince, clock.now()) : kNever;
  }
  void fallsSilent(std::size_t node) {
    seen.at(node).verdict = {.state = NodeState::suspect, .silent = true};
  }
  void goesDown(std::size_t node) {
    seen.at(node).verdict = {.state = NodeState::down};
    seen.at(node).writableSince = kNever;
  }

  /// The writers' names, after one election.
  std::string hold() {
    result = election.hold(candidates, clock.advance(1ms));
    std::string names;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (result.writeRoles[i] == WriteRole::writer) names += candidates.at(i).name;
    }
    CHECK(names.empty() != result.whyNoPrimary.empty());
    return names;
  }
  /// The same once the nodes that it asks for have repeated what they said.
  std::string settle() {
    hold();
    for (const std::size_t node : result.awaited) seen.at(node).checkedAt = clock.advance(1ms);
    return hold();
  }
};

TEST_CASE_FIXTURE(ThreeNodes,
                  "the writable node takes writes once the others have been asked again") {
  says(0, true);
  says(1, false);
  CHECK(hold().empty());
  CHECK(result.awaited == std::vector<std::size_t>{1, 2});
  CHECK(settle() == "a");
  CHECK(hold() == "a");
}

TEST_CASE_FIXTURE(ThreeNodes, "a node that has never answered holds writes up for a bounded time") {
  says(0, true);
  CHECK(settle().empty());
  clock.advance(Election::kStartingGrace);
  CHECK(settle() == "a");
}

TEST_CASE_FIXTURE(ThreeNodes, "two writable servers get no writes, unless that is asked for") {
  says(0, true);
  says(1, true);
  CHECK(settle().empty());
  CHECK(result.tied);
  CHECK(result.writeRoles[0] == WriteRole::replaced);
  election = Election{true};
  CHECK(settle() == "ab");
}

TEST_CASE_FIXTURE(ThreeNodes, "two addresses of one server are one server") {
  says(0, true);
  says(1, true);
  seen[1].server = seen[0].server;
  CHECK(settle() == "ab");
}

TEST_CASE_FIXTURE(ThreeNodes, "a hiccup of one of two writable servers does not settle their tie") {
  says(0, true);
  says(1, true);
  says(0, true);
  fallsSilent(0);
  CHECK(settle().empty());
  goesDown(0);
  CHECK(settle() == "b");
}

TEST_CASE_FIXTURE(ThreeNodes, "a replica that is promoted while the primary is silent takes over") {
  says(0, true);
  says(1, false);
  CHECK(settle() == "a");
  fallsSilent(0);
  CHECK(settle().empty());
  says(1, true);
  CHECK(settle() == "b");
  CHECK(result.writeRoles[0] == WriteRole::replaced);
}

TEST_CASE_FIXTURE(ThreeNodes, "a server that lets no probe in does not tie on what it once said") {
  says(0, true);
  seen[0].current = false;
  says(1, true);
  CHECK(settle() == "b");
}

TEST_CASE_FIXTURE(ThreeNodes, "an old primary stays old, even while the new one is away") {
  says(0, true, 1);
  says(1, true, 2);
  CHECK(settle() == "b");
  CHECK(result.writeRoles[0] == WriteRole::stale);
  goesDown(1);
  CHECK(settle().empty());

  SUBCASE("until an operator names it") { candidates[0].role = Role::primary; }
  SUBCASE("until the new one is rebuilt as its replica") { says(1, false, 1); }
  CHECK(settle() == "a");
}

TEST_CASE_FIXTURE(ThreeNodes, "role=primary settles a tie, but not against a later primary") {
  candidates[0].role = Role::primary;
  says(0, true);
  says(1, true);
  CHECK(settle() == "a");
  goesDown(0);
  CHECK(settle().empty());
  says(0, true, 1);
  says(1, true, 2);
  CHECK(settle().empty());
}

TEST_CASE_FIXTURE(ThreeNodes, "role=replica never takes writes and never blocks them") {
  candidates[0].role = Role::replica;
  says(0, true);
  says(1, true);
  CHECK(settle() == "b");
  goesDown(1);
  CHECK(settle().empty());
}

TEST_CASE_FIXTURE(ThreeNodes, "a primary that returns waits until the others have been asked") {
  says(0, true, 1);
  says(1, false, 1);
  CHECK(settle() == "a");
  goesDown(0);
  CHECK(hold().empty());
  says(0, true, 1);
  CHECK(hold().empty());
  says(1, true, 2);
  CHECK(settle() == "b");
}

/// All three are writable members of one group, of which b has run longest and c least long.
struct ThreeMembers : ThreeNodes {
  ThreeMembers() {
    joins(0, 200);
    joins(1, 100);
    joins(2, 300);
  }

  void joins(std::size_t node, std::uint64_t startedAt, const std::string& whyUnfit = "",
             bool lastResort = false) {
    says(node, true);
    seen.at(node).server = ServerStatus{.identity = std::to_string(node),
                                        .cluster = "",
                                        .position = "",
                                        .whyNoPosition = "",
                                        .whyUnfit = whyUnfit,
                                        .lastResort = lastResort,
                                        .syncGroup = "one",
                                        .startedAt = startedAt};
  }
};

TEST_CASE_FIXTURE(ThreeMembers,
                  "a group's oldest member writes, and a restarted one waits its turn") {
  CHECK(settle() == "b");
  CHECK(result.writeRoles[0] == WriteRole::none);
  goesDown(1);
  CHECK(settle() == "a");
  CHECK(result.writeRoles[1] == WriteRole::replaced);
  joins(1, 400);
  CHECK(hold() == "a");
}

TEST_CASE_FIXTURE(ThreeMembers, "a short silence does not move a group's writes") {
  CHECK(settle() == "b");
  fallsSilent(1);
  CHECK(settle().empty());
  joins(1, 100);
  CHECK(hold() == "b");
  fallsSilent(1);
  CHECK(hold().empty());
  clock.advance(Election::kSilenceGrace);
  CHECK(settle() == "a");
}

TEST_CASE_FIXTURE(ThreeMembers, "a member that is a last resort writes only when no other can") {
  joins(1, 100, "desynced", true);
  CHECK(settle() == "a");
  // It may finish what it has begun.
  CHECK(result.writeRoles[1] == WriteRole::none);
  joins(0, 200, "cut off");
  election = Election{true};
  CHECK(settle() == "c");
  CHECK(result.writeRoles[0] == WriteRole::replaced);
  goesDown(2);
  CHECK(settle() == "b");
  goesDown(1);
  CHECK(settle().empty());
}

TEST_CASE_FIXTURE(ThreeMembers, "a writable server outside the group is a rival") {
  says(2, true);
  CHECK(settle().empty());
  CHECK(result.tied);
}

}  // namespace
}  // namespace hads::detail
