#pragma once

#include <cstdint>
#include <hads/hads.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace shop {

struct Product {
  std::string sku;
  hads::Decimal price;
  std::vector<std::string> tags;
};

/// The products, behind a cache that follows every change to their table, whoever makes it. During
/// a failover it goes on answering with what it has. Safe from any thread.
class Catalog {
 public:
  explicit Catalog(hads::HighAvailableDataSource& db)
      : db_{db}, changes_{db.listen("products", [this](const auto& change) { forget(change); })} {}

  /// Adds all of them or none, with one COPY.
  std::uint64_t add(const std::vector<Product>& products) {
    return db_.write([&](hads::Connection& c) {
      return c.copyIn("products", {"sku", "price", "tags"}, products);
    });
  }

  bool setPrice(const std::string& sku, const hads::Decimal& price) {
    return db_.write([&](hads::Connection& c) {
      return c.execute("UPDATE products SET price = $2 WHERE sku = $1", sku, price) == 1;
    });
  }

  std::optional<Product> find(const std::string& sku) {
    std::unique_lock lock{mutex_};
    if (const auto cached = cache_.find(sku); cached != cache_.end()) return cached->second;
    const std::uint64_t changesBefore = changesSeen_;
    lock.unlock();

    // A read sees every change that has been announced, so it cannot bring an old price back.
    std::optional<Product> product = db_.read([&](hads::Connection& c) {
      return c.queryOptional<Product>("SELECT sku, price, tags FROM products WHERE sku = $1", sku);
    });

    lock.lock();
    // A change that was announced meanwhile may be newer than what was read.
    if (product && changesSeen_ == changesBefore) cache_.emplace(sku, *product);
    return product;
  }

 private:
  void forget(const hads::Notification& change) {
    const std::lock_guard lock{mutex_};
    ++changesSeen_;
    if (change.gap) {
      cache_.clear();  // any number of changes may have been missed
    } else {
      cache_.erase(change.payload);
    }
  }

  hads::HighAvailableDataSource& db_;
  std::mutex mutex_;
  std::map<std::string, Product> cache_;
  std::uint64_t changesSeen_ = 0;
  /// Last, so that its callback has ended before the other members are destroyed.
  hads::Subscription changes_;
};

}  // namespace shop
