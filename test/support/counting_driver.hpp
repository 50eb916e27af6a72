#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "drivers/built_in.hpp"
#include "hads/config.hpp"
#include "hads/driver.hpp"

namespace hads::test {

/// What a CountingDriver has seen. A connection counts from the start of its connect to the end of
/// its closing.
struct LinkCounts {
  int open = 0;
  /// The most that any one node has had open at once.
  int peak = 0;
  /// The same for those that a pool has set up, which leaves out the probes'.
  int peakPooled = 0;
  int connects = 0;
  int pings = 0;
  /// Of the last hundred that were closed.
  std::deque<Duration> lifetimes{};
};

/// Passes everything on to a built-in driver, and counts its connections exactly, which a server
/// or a relay cannot: they may learn of a new connection before the end of the old. Thread-safe.
class CountingDriver final : public Driver, public std::enable_shared_from_this<CountingDriver> {
 public:
  /// `node`, changed to use this driver. Each call makes a node that is counted apart.
  NodeConfig counted(NodeConfig node) {
    node.driver = name_;
    node.driverOptions[kTag] = std::to_string(++nodes_);
    return node;
  }

  LinkCounts counts() const {
    const std::scoped_lock lock{mutex_};
    return counts_;
  }

  static std::shared_ptr<CountingDriver> around(std::string_view scheme) {
    static std::atomic<int> made{0};
    auto driver = std::make_shared<CountingDriver>();
    driver->real_ = detail::findDriver(scheme);
    driver->name_ = "counted" + std::to_string(++made);
    registerDriver(driver->name_, driver);
    return driver;
  }

  SqlDialect dialect() const noexcept override { return real_->dialect(); }
  EndpointReport check(const Endpoint& endpoint) const override {
    return real_->check(untagged(endpoint).first);
  }
  Reach compare(std::string_view server, std::string_view wanted) const override {
    return real_->compare(server, wanted);
  }
  std::unique_ptr<DriverConnection> connect(const Endpoint& endpoint, Waiter& waiter) override {
    auto [plain, tag] = untagged(endpoint);
    return std::make_unique<Link>(shared_from_this(), std::move(tag), plain, waiter);
  }

 private:
  static constexpr const char* kTag = "countedAs";

  struct NodeCounts {
    int open = 0;
    int pooled = 0;
  };

  /// One connection's share of the counts.
  struct Share {
    Share(std::shared_ptr<CountingDriver> owner, std::string node)
        : driver{std::move(owner)}, tag{std::move(node)} {
      const std::scoped_lock lock{driver->mutex_};
      ++driver->counts_.open;
      ++driver->counts_.connects;
      driver->counts_.peak = std::max(driver->counts_.peak, ++driver->byTag_[tag].open);
    }
    void joinPool() {
      const std::scoped_lock lock{driver->mutex_};
      pooled = true;
      driver->counts_.peakPooled =
          std::max(driver->counts_.peakPooled, ++driver->byTag_[tag].pooled);
    }
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() {
      const std::scoped_lock lock{driver->mutex_};
      --driver->counts_.open;
      if (pooled) --driver->byTag_[tag].pooled;
      if (--driver->byTag_[tag].open == 0) driver->byTag_.erase(tag);
      auto& lifetimes = driver->counts_.lifetimes;
      lifetimes.push_back(std::chrono::steady_clock::now() - since);
      if (lifetimes.size() > 100) lifetimes.pop_front();
    }

    std::shared_ptr<CountingDriver> driver;
    std::string tag;
    bool pooled = false;
    std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
  };

  class Link final : public DriverConnection {
   public:
    Link(std::shared_ptr<CountingDriver> driver, std::string tag, const Endpoint& endpoint,
         Waiter& waiter)
        : share_{std::move(driver), std::move(tag)},
          real_{share_.driver->real_->connect(endpoint, waiter)} {}

    void ping(Waiter& waiter) override {
      real_->ping(waiter);
      const std::scoped_lock lock{share_.driver->mutex_};
      ++share_.driver->counts_.pings;
    }

    std::unique_ptr<DriverStatement> prepare(std::string sql, std::size_t parameters, bool reusable,
                                             Waiter& waiter) override {
      return real_->prepare(std::move(sql), parameters, reusable, waiter);
    }
    void executeScript(std::string_view sql, ResultWriter& out, Waiter& waiter) override {
      real_->executeScript(sql, out, waiter);
    }
    void refuseWrites(bool on, Waiter& waiter) override { real_->refuseWrites(on, waiter); }
    void begin(const TransactionOptions& options, Waiter& waiter) override {
      real_->begin(options, waiter);
    }
    void commit(Waiter& waiter) override { real_->commit(waiter); }
    void rollback(Waiter& waiter) override { real_->rollback(waiter); }
    TransactionState transactionState() const noexcept override {
      return real_->transactionState();
    }
    void configure(const SessionDefaults& defaults, Waiter& waiter) override {
      share_.joinPool();
      real_->configure(defaults, waiter);
    }
    bool reset(Waiter& waiter) override { return real_->reset(waiter); }
    ServerStatus probe(Waiter& waiter) override { return real_->probe(waiter); }
    std::string commitPosition(Waiter& waiter) override { return real_->commitPosition(waiter); }
    bool broken() const noexcept override { return real_->broken(); }
    bool failedCleanly() const noexcept override { return real_->failedCleanly(); }
    int socket() const noexcept override { return real_->socket(); }
    bool backslashEscapes() const noexcept override { return real_->backslashEscapes(); }
    std::function<void(Waiter&)> canceller(bool endSession) const override {
      return real_->canceller(endSession);
    }
    bool sessionChanged() const noexcept override { return real_->sessionChanged(); }
    std::size_t retainedBytes() const noexcept override { return real_->retainedBytes(); }
    std::string sessionId() const override { return real_->sessionId(); }
    SessionActivity activityOf(std::string_view sessionId, Waiter& waiter) override {
      return real_->activityOf(sessionId, waiter);
    }
    std::function<void(Waiter&)> poolerCheck() const override { return real_->poolerCheck(); }
    ServerStatus catchUp(Waiter& waiter) override { return real_->catchUp(waiter); }

   private:
    Share share_;
    std::unique_ptr<DriverConnection> real_;
  };

  static std::pair<Endpoint, std::string> untagged(Endpoint endpoint) {
    std::string tag;
    std::erase_if(endpoint.parameters, [&](const auto& parameter) {
      if (parameter.first == kTag) tag = parameter.second;
      return parameter.first == kTag;
    });
    return {std::move(endpoint), tag};
  }

  std::shared_ptr<Driver> real_;
  std::string name_;
  std::atomic<int> nodes_{0};
  mutable std::mutex mutex_;
  LinkCounts counts_;
  std::map<std::string, NodeCounts> byTag_;
};

}  // namespace hads::test
