// Changes that come quickly, together, or at the very end.

#include <doctest/doctest.h>

#include <barrier>
#include <latch>

#include "drivers/built_in.hpp"
#include "integration/router/replicas.hpp"
#include "pool/pool.hpp"

namespace hads::test {
namespace {

TEST_CASE_FIXTURE(Replicas, "every one of many quick drains and resumes is an event") {
  HighAvailableDataSource db{three()};
  for (int i = 0; i < 16; ++i) {
    if (i > 0) db.resume("a");
    db.drain("a", true);
  }
  const std::vector<Event> events = db.events();
  CHECK(std::ranges::count(events, EventKind::nodeDrained, &Event::kind) == 16);
  CHECK(std::ranges::count(events, EventKind::nodeResumed, &Event::kind) == 15);
}

TEST_CASE_FIXTURE(Replicas, "of two lists that replace the nodes at once, one is left") {
  const auto listener = std::make_shared<ManualListener>();
  Config config = patientConfigOf({});
  config.listener = listener;
  const HighAvailableDataSource db{config};
  const NodeConfig node = make("a");
  const auto check = [&]() noexcept {
    CHECK(std::ranges::count(db.status().nodes, true, &NodeStatus::listed) == 1);
  };
  std::barrier both{2, check};
  const auto replace = [&](const std::string& prefix) {
    for (int round = 0; round < 100; ++round, both.arrive_and_wait()) {
      listener->updater->replaceAll({{.name = prefix + std::to_string(round), .url = node.url}});
    }
  };
  const std::jthread other{replace, "x"};
  replace("y");
}

TEST_CASE_FIXTURE(Replicas,
                  "a destroyed data source lets go of its filters and selector, in every thread") {
  std::vector<std::weak_ptr<void>> given;
  std::vector<std::unique_ptr<HighAvailableDataSource>> sources;
  for (const char* name : {"a", "b"}) {
    Config config = patientConfigOf({make(name)});
    config.hooks.filters = {std::make_shared<Filter>()};
    config.selector = randomSelector();
    given.insert(given.end(), {config.hooks.filters.front(), config.selector});
    sources.push_back(std::make_unique<HighAvailableDataSource>(std::move(config)));
  }
  const auto useAll = [&] {
    for (const auto& source : sources) source->read(homeOf);
  };
  std::latch used{1};
  std::latch checked{1};
  const std::jthread other{[&] {
    useAll();
    used.count_down();
    checked.wait();
  }};
  useAll();
  used.wait();
  sources.clear();
  CHECK(eventually([&] { return std::ranges::all_of(given, &std::weak_ptr<void>::expired); }));
  checked.count_down();
}

TEST_CASE_FIXTURE(Replicas, "the slots of a pool that has grown are lent by the fast path") {
  using namespace detail;
  const NodeConfig node = make("a");
  const auto runtime = Runtime::start({.log = nullptr});
  const auto pool = Pool::open(runtime, node, {findDriver("sqlite"), {.maxActive = 1}, "", ""}, {});
  const SlotView view{pool->slots()};
  pool->resize({.maxActive = 3, .minIdle = 3});
  pool->resume();
  REQUIRE(eventually([&] { return pool->stats().idle == 3; }));
  std::uint32_t hint = 0;
  std::vector<Connection> held;
  while (Slot* slot = view.claimIdle(hint)) {
    CHECK(&view.at(hint) == slot);
    held.push_back(slot->lend(slot, false, std::source_location::current()));
  }
  CHECK(held.size() == 3);
  held.clear();
  pool->close();
  runtime->stop();
}

}  // namespace
}  // namespace hads::test
