#include "cluster/ranking.hpp"

#include <doctest/doctest.h>

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

struct Sketch {
  Verdict verdict{.state = NodeState::up, .answering = true};
  bool writable = false;
  std::optional<Duration> lag = 0s;
  int weight = 1;
  int priority = 0;
  Role role = Role::automatic;

  Rank rank(Access access, bool startingUp = false) const {
    NodeFacts facts{.seen = {.verdict = verdict}, .lag = {.value = lag}};
    if (verdict.state != NodeState::starting) {
      facts.seen.server = ServerStatus{writable, "", "", 0, "", ""};
    }
    const Listing listing{nullptr, "", weight, priority, role, true};
    return ranksOf(listing, facts, false, {{2s}, startingUp})
        .ranks.at(static_cast<std::size_t>(access));
  }
};

TEST_CASE("a read prefers a fresh replica, then the primary, then a replica of unknown lag") {
  const Rank replica = Sketch{.priority = 5}.rank(Access::read);
  const Rank primary = Sketch{.writable = true}.rank(Access::read);
  const Rank unknown = Sketch{.lag = std::nullopt}.rank(Access::read);
  CHECK(replica < primary);
  CHECK(primary < unknown);
  CHECK(unknown.health != Rank::unusable);
  CHECK(Sketch{.lag = 3s}.rank(Access::read).health == Rank::unusable);
  CHECK(Sketch{.lag = 3s, .role = Role::primary}.rank(Access::read).health == Rank::unusable);
  CHECK(Sketch{.lag = 3s}.rank(Access::any).health == Rank::sound);
}

TEST_CASE("health counts before priority") {
  const std::array bestFirst{
      Sketch{},
      Sketch{.priority = 1},
      Sketch{.weight = 0},
      Sketch{.verdict = {.state = NodeState::suspect, .answering = true}},
      Sketch{.verdict = {.state = NodeState::suspect}},
      Sketch{.verdict = {.state = NodeState::suspect, .silent = true}},
      Sketch{.verdict = {.state = NodeState::down}, .priority = -1},
  };
  for (std::size_t i = 1; i < bestFirst.size(); ++i) {
    CHECK(bestFirst.at(i - 1).rank(Access::any) < bestFirst.at(i).rank(Access::any));
  }
}

TEST_CASE("at start-up a better node is awaited, but never an equal one") {
  const Rank starting = Sketch{.verdict = {}}.rank(Access::any, true);
  CHECK(starting.awaited);
  CHECK(Sketch{}.rank(Access::any) < starting);
  CHECK(starting < Sketch{.priority = 1}.rank(Access::any));
  CHECK(Sketch{.verdict = {}}.rank(Access::any).health == Rank::unusable);
}

TEST_CASE("an unfit server serves only by name, and a last resort only after the primary") {
  const auto ranks = [](bool lastResort) {
    ServerStatus server;
    server.whyUnfit = "it has left its group";
    server.lastResort = lastResort;
    const NodeFacts facts{.seen = {.verdict = Sketch{}.verdict, .server = server}};
    return ranksOf({nullptr, "", 1, 0, Role::automatic, true}, facts, false, {});
  };
  CHECK(ranks(false).onlyByName);
  CHECK_FALSE(ranks(true).onlyByName);
  CHECK(Sketch{.writable = true, .priority = 9}.rank(Access::read) < ranks(true).of(Access::read));
  CHECK(ranks(true).of(Access::read).health != Rank::unusable);
}

}  // namespace
}  // namespace hads::detail
