#pragma once

#include <chrono>
#include <condition_variable>
#include <hads/boost_uuid.hpp>
#include <hads/hads.hpp>
#include <iostream>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

namespace shop {

/// A thread that charges queued orders to their customers' accounts, for as long as this object
/// lives. Any number of instances share the queue, and each order is charged once.
class Billing {
 public:
  explicit Billing(hads::HighAvailableDataSource& db)
      : db_{db},
        arrivals_{db.listen("billing_queue", [this](const hads::Notification&) { wake(); })},
        worker_{[this](const std::stop_token& stop) { run(stop); }} {}

 private:
  /// Taking the order and charging it are one transaction. False if no order is free.
  static bool chargeNext(hads::Connection& c) {
    const auto order = c.queryOptional<boost::uuids::uuid>(
        R"(DELETE FROM billing_queue WHERE position =
             (SELECT position FROM billing_queue ORDER BY position LIMIT 1 FOR UPDATE SKIP LOCKED)
           RETURNING order_id)");
    if (!order) return false;
    c.execute(R"(INSERT INTO accounts SELECT customer, total FROM orders WHERE id = $1
                 ON CONFLICT (customer) DO UPDATE SET owed = accounts.owed + excluded.owed)",
              *order);
    return true;
  }

  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      try {
        if (db_.write(chargeNext, {.stop = stop, .settings = {{"shop.billing", "on"}}})) continue;
      } catch (const hads::Error& error) {
        if (!stop.stop_requested()) std::cerr << "billing failed: " << error.what() << '\n';
      }
      // Nothing announces an order that another instance took and did not finish, so look anyway.
      std::unique_lock lock{mutex_};
      woken_.wait_for(lock, stop, std::chrono::seconds{5},
                      [this] { return std::exchange(mayHaveWork_, false); });
    }
  }

  void wake() {
    const std::lock_guard lock{mutex_};
    mayHaveWork_ = true;
    woken_.notify_one();
  }

  hads::HighAvailableDataSource& db_;
  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool mayHaveWork_ = false;
  hads::Subscription arrivals_;
  std::jthread worker_;
};

}  // namespace shop
