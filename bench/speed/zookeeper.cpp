// How long a change in ZooKeeper takes to reach routing, and how many reads it costs.

#include <fmt/format.h>

#include <string>
#include <thread>
#include <vector>

#include "common/measure.hpp"
#include "common/report.hpp"
#include "common/setup.hpp"
#include "hads/selector.hpp"
#include "integration/zookeeper/fixture.hpp"
#include "sections.hpp"

namespace hads::bench {
namespace {

using test::Admin;

constexpr int kChanges = 51;

struct Samples {
  std::vector<double> times;
  int reads = 0;
};

/// An application that follows `nodes` ephemeral znodes, each of them an SQLite database.
class Scene {
 public:
  explicit Scene(int nodes) : db_{open(application(nodes))} {
    const auto listed = [&] { return std::ssize(db_->status().nodes) == nodes; };
    require(test::eventually(listed), "every registered node to be listed");
    awaitAllUp(*db_);
  }

  /// Adds a node, moves it to another group and removes it.
  void round(int number, Samples& added, Samples& edited, Samples& removed) {
    const std::string name = fmt::format("new{}", number);
    const std::string group = fmt::format("group{}", number);
    const std::string path = place_.path(name);
    measure(added, name, true, [&] { create(name); });
    measure(edited, group, true, [&] { place_.admin.write(path, "database=a\ngroup=" + group); });
    measure(removed, name, false, [&] { place_.admin.remove(path); });
  }

 private:
  Config application(int nodes) {
    sqliteFile(folder_, "a");
    for (int i = 0; i < nodes; ++i) create(std::to_string(i));
    place_.config.urlTemplate = "sqlite:" + folder_.file("${database}.db");
    Config config;
    config.listener = std::make_shared<ZookeeperNodeListener>(place_.config);
    config.selector = byNameSelector();
    return config;
  }

  void create(const std::string& name) {
    place_.admin.create(place_.path(name), "database=a", Admin::Life::ephemeral);
  }

  bool serves(const std::string& target) {
    try {
      return db_->tryGetConnection({.target = target}).has_value();
    } catch (const Error&) {
      return false;
    }
  }

  /// From the start of the write until a borrow for `target` succeeds, or no longer does.
  template <class Change>
  void measure(Samples& samples, const std::string& target, bool shouldServe, Change change) {
    const int before = test::requestsServedBy(place_.server);
    const Clock::time_point start = Clock::now();
    change();
    while (serves(target) != shouldServe) {
      require(Clock::now() < start + test::kPatience, "a change to arrive");
      std::this_thread::sleep_for(200us);
    }
    samples.times.push_back(nanoseconds(Clock::now() - start));
    samples.reads += test::requestsServedBy(place_.server) - before - kOwnRequests;
  }

  /// The write, and the question for the count.
  static constexpr int kOwnRequests = 2;

  test::Place place_;
  test::TempDir folder_;
  std::unique_ptr<HighAvailableDataSource> db_;
};

void printChange(int nodes, const char* change, const Samples& samples) {
  const double usual = median(samples.times);
  fmt::print("| {} | {} | {:.1f} | {} | {} | at most 50 ms | {} |\n", nodes, change,
             static_cast<double>(samples.reads) / kChanges,
             show(percentile(samples.times, 1), kMilliseconds), show(usual, kMilliseconds),
             verdict(usual <= nanoseconds(50ms)));
}

}  // namespace

void zookeeperSection() {
  printHeading("A change in ZooKeeper",
               "From the start of the write until a borrow shows it. A removal waits 20 ms to see "
               "whether others vanish too.");
  fmt::print("\n| Nodes | Change | Reads | Slowest of {} | Median | Target | |\n", kChanges);
  fmt::print("|---:|---|---:|---:|---:|---|---|\n");
  for (const int nodes : {10, 1000}) {
    Scene scene{nodes};
    Samples added;
    Samples edited;
    Samples removed;
    for (int round = 0; round < kChanges; ++round) scene.round(round, added, edited, removed);
    printChange(nodes, "add", added);
    printChange(nodes, "edit", edited);
    printChange(nodes, "remove", removed);
  }
}

}  // namespace hads::bench
