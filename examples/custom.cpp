// A selector and a listener of one's own: the nodes come from the command line, and take turns.
//
//     custom URL...

#include <chrono>
#include <hads/hads.hpp>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace {

class RoundRobin final : public hads::DataSourceSelector {
 public:
  std::size_t select(const hads::Candidates& candidates) override {
    // Each thread has a counter of its own, so threads share no cache line.
    return candidates.memory()[0]++ % candidates.size();
  }
};

/// A real one would keep the updater, and call it from its own thread whenever its source changes.
class ListListener final : public hads::NodeListener {
 public:
  explicit ListListener(std::vector<std::string> urls) : urls_{std::move(urls)} {}

  void start(hads::PoolUpdater& updater) override {
    std::vector<hads::NodeConfig> nodes;
    nodes.reserve(urls_.size());
    for (const std::string& url : urls_) {
      nodes.push_back({.name = "db" + std::to_string(nodes.size() + 1), .url = url});
    }
    updater.replaceAll(nodes);
  }
  void stop() noexcept override {}

 private:
  std::vector<std::string> urls_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cerr << "usage: custom URL...\n";
    return 2;
  }

  hads::Config config;
  config.listener = std::make_shared<ListListener>(std::vector<std::string>{argv + 1, argv + argc});
  config.selector = std::make_shared<RoundRobin>();
  config.borrowFrom = hads::BorrowFrom::any;
  hads::HighAvailableDataSource db{config};
  db.awaitProbes(std::chrono::seconds{10});
  // A borrow passes over a node that is still connecting, so open a connection to each first.
  for (const hads::NodeStatus& node : db.status().nodes) {
    if (node.state == hads::NodeState::up) db.getConnection({.target = node.name});
  }

  for (int i = 0; i < 6; ++i) std::cout << db.getConnection().nodeName() << '\n';
} catch (const std::exception& error) {
  std::cerr << "custom: " << error.what() << '\n';
  return 1;
}
