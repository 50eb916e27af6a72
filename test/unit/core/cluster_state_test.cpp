#include "cluster/cluster_state.hpp"

#include <doctest/doctest.h>

#include <array>

#include "support/fake_clock.hpp"

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

/// Positions are numbers.
struct NumberedLog final : Driver {
  std::unique_ptr<DriverConnection> connect(const Endpoint&, Waiter&) override { return nullptr; }
  Reach compare(std::string_view server, std::string_view wanted) const override {
    return std::stoi(std::string{server}) >= std::stoi(std::string{wanted}) ? Reach::reached
                                                                            : Reach::behind;
  }
};

/// Nodes a and b of one cluster, with a `maxLag` of 2 s.
struct TwoNodes {
  test::FakeClock clock;
  ClusterState state{{.lagLimit = {2s}, .probeInterval = 1s}};
  std::array<NodeFacts, 2> facts{};
  std::array<ClusterState::Member, 2> members{{{1, "a", facts.data()}, {2, "b", &facts[1]}}};

  /// True if that changes the routes.
  bool says(std::size_t node, bool writable, int position, std::uint64_t epoch = 1) {
    const TimePoint now = clock.advance(1ms);
    const Observation& before = facts.at(node).seen;
    const Observation seen{
        .sequence = before.sequence + 1,
        .verdict = {.state = NodeState::up, .answering = true},
        .checkedAt = now,
        .server = ServerStatus{writable, std::to_string(node), "one", epoch,
                               std::to_string(position), ""},
        .askedAt = now,
        .answeredAt = now,
        .writableSince = writable ? std::min(before.writableSince, now) : kNever};
    if (writable) return state.learn(members.at(node), seen, "", std::nullopt);
    const Lag lag =
        state.term().history->lagOf(seen.server.value_or(ServerStatus{}), now, NumberedLog{});
    return state.learn(members.at(node), seen, "", {{lag, state.term().number}});
  }

  /// Holds elections, and has the nodes that they ask for say the same again.
  void elect() {
    for (int round = 0; round < 3; ++round) {
      for (const std::size_t node : state.elect(members, clock.advance(1ms))) {
        const ServerStatus server = facts.at(node).seen.server.value_or(ServerStatus{});
        says(node, server.writable, std::stoi(server.position), server.epoch);
      }
    }
  }

  std::string events() {
    std::string text;
    for (const Event& event : state.takeEvents()) {
      text += event.node + ":" + std::string{toString(event.kind)} + " ";
    }
    return text;
  }

  TwoNodes() {
    says(0, true, 10);
    says(1, false, 10);
    elect();
  }
};

TEST_CASE_FIXTURE(TwoNodes, "the first primary is announced, and is no failover") {
  CHECK(state.term().nodeName == "a");
  CHECK(state.whyNoPrimary().empty());
  CHECK(state.failovers() == 0);
  CHECK(events() == "a:primaryChanged ");
  CHECK(facts[1].lag.value == 0s);
  CHECK_FALSE(says(0, true, 11));
}

TEST_CASE_FIXTURE(TwoNodes, "a replica's lag changes the routes only when it crosses maxLag") {
  events();
  std::string changes;
  for (int second = 1; second <= 4; ++second) {
    says(0, true, 10 + second);
    changes += says(1, false, 10) ? 'y' : 'n';
    clock.advance(1s);
  }
  CHECK(changes == "nnyn");
  CHECK(events() == "b:replicaLag ");
  CHECK(says(1, false, 14));
  CHECK(events() == "b:replicaLag ");
}

TEST_CASE_FIXTURE(TwoNodes,
                  "a promotion begins a new term, in which old measurements do not count") {
  const std::uint64_t first = state.term().number;
  events();
  says(1, true, 10, 2);
  elect();
  CHECK(state.term().nodeName == "b");
  CHECK(state.term().epoch == 2);
  CHECK(state.term().number != first);
  CHECK(state.failovers() == 1);
  CHECK(facts[0].writeRole == WriteRole::stale);
  CHECK(events() == "a:writesRefused b:primaryChanged ");

  Observation seen = facts[0].seen;
  ++seen.sequence;
  state.learn(members[0], seen, "", {{{.value = 1h}, first}});
  CHECK(facts[0].lag.value != 1h);
}

TEST_CASE_FIXTURE(TwoNodes, "an observation that was overtaken is dropped") {
  const Observation old = facts[0].seen;
  says(0, false, 10);
  CHECK_FALSE(state.learn(members[0], old, "", std::nullopt));
  CHECK_FALSE(facts[0].seen.writable());
}

TEST_CASE_FIXTURE(TwoNodes, "two writable servers are an error only once a write waits, and once") {
  events();
  says(1, true, 10);
  says(0, true, 10);
  elect();
  CHECK(state.whyNoPrimary().find("both are writable") != std::string::npos);
  CHECK(events().empty());
  state.writeIsWaiting();
  state.writeIsWaiting();
  CHECK(events() == ":writesRefused ");
}

TEST_CASE_FIXTURE(TwoNodes, "a promoted node with role=replica leaves the primary in place") {
  members[1].role = Role::replica;
  says(1, true, 10, 2);
  elect();
  CHECK(facts[0].writeRole == WriteRole::writer);
  CHECK(facts[1].writeRole == WriteRole::diverged);
  CHECK(state.failovers() == 0);
}

}  // namespace
}  // namespace hads::detail
