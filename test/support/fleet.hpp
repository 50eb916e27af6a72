#pragma once

// For tests of a whole data source: its nodes, what it says of them, and traffic through it.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "hads/hads.hpp"
#include "support/contains.hpp"
#include "support/database_server.hpp"
#include "support/eventually.hpp"
#include "support/relay.hpp"

namespace hads::test {

inline NodeConfig nodeAt(const std::string& name, const std::string& url) {
  return {.name = name,
          .url = url,
          .username = DatabaseServer::kUser,
          .password = DatabaseServer::kPassword};
}

inline NodeConfig nodeAt(const std::string& name, const DatabaseServer& server) {
  return nodeAt(name, server.url());
}

inline NodeConfig nodeAt(const std::string& name, const DatabaseServer& server, const Relay& via) {
  return nodeAt(name, server.url(via.port()));
}

/// Default settings, without the log.
inline Config configOf(std::vector<NodeConfig> nodes) {
  Config config;
  config.nodes = std::move(nodes);
  config.hooks.log = nullptr;
  return config;
}

/// For a test in which a busy machine must not pass for a silent node.
inline Config patientConfigOf(std::vector<NodeConfig> nodes) {
  Config config = configOf(std::move(nodes));
  config.health.suspectAfter = config.health.downAfter = kPatience;
  config.pool.connectTimeout = kPatience;
  return config;
}

/// An empty status if no such node is listed.
inline NodeStatus statusOf(const HighAvailableDataSource& db, std::string_view name) {
  for (const NodeStatus& node : db.status().nodes) {
    if (node.name == name && node.listed) return node;
  }
  return {};
}

[[nodiscard]] inline bool becomes(HighAvailableDataSource& db, std::string_view name,
                                  NodeState state) {
  if (!eventually([&] { return statusOf(db, name).state == state; })) return false;
  // The status can be a moment ahead of the routes.
  db.awaitProbes(std::chrono::milliseconds{100});
  return true;
}

inline bool raised(const HighAvailableDataSource& db, EventKind kind, std::string_view part = "") {
  return std::ranges::any_of(db.events(), [&](const Event& event) {
    return event.kind == kind && contains(toString(event), part);
  });
}

/// The message of the `Expected` that `call` throws; empty if it throws nothing.
template <class Expected, class Call>
std::string messageOf(Call call) {
  try {
    call();
  } catch (const Expected& error) {
    return error.what();
  }
  return {};
}

inline std::string nodeOf(Connection& connection) {
  connection.query("SELECT 1");
  return std::string{connection.nodeName()};
}

/// Threads that read until it is destroyed.
class Readers {
 public:
  explicit Readers(HighAvailableDataSource& db, std::string sql = "SELECT 1", int threads = 4)
      : db_{db}, sql_{std::move(sql)} {
    threads_.reserve(threads);
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) readOnce();
      });
    }
  }

  int served(const std::string& node) const {
    const std::lock_guard lock{mutex_};
    return served_.contains(node) ? served_.at(node) : 0;
  }
  /// Whether the node goes on to serve some more reads.
  [[nodiscard]] bool reach(const std::string& node) const {
    const int before = served(node);
    return eventually([&] { return served(node) >= before + 20; });
  }
  /// Stops the threads, and gives the messages of the reads that failed.
  std::string finish() {
    for (std::jthread& thread : threads_) thread.request_stop();
    threads_.clear();
    return failures_;
  }

 private:
  void readOnce() {
    try {
      const std::string node = db_.read([this](Connection& connection) {
        if (connection.queryOne<int>(sql_) != 1) throw Error{"a wrong answer"};
        return std::string{connection.nodeName()};
      });
      const std::lock_guard lock{mutex_};
      ++served_[node];
    } catch (const Error& error) {
      const std::lock_guard lock{mutex_};
      if (failures_.size() < 2000) failures_ += error.what() + std::string{"\n"};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }

  HighAvailableDataSource& db_;
  const std::string sql_;
  mutable std::mutex mutex_;
  std::map<std::string, int> served_;
  std::string failures_;
  std::vector<std::jthread> threads_;
};

}  // namespace hads::test
