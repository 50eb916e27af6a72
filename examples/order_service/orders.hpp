#pragma once

#include <hads/hads.hpp>
#include <optional>
#include <string>
#include <vector>

namespace shop {

struct Order {
  /// A uuid.
  std::string id;
  std::string customer;
  std::vector<std::string> skus;
  hads::Decimal total;
  /// A JSON object.
  std::string details;
};

/// The orders as one client sees them: it always finds those that it has placed. For one thread at
/// a time.
class Orders {
 public:
  explicit Orders(hads::HighAvailableDataSource& db) : db_{db} {}

  /// Stores the order at the present prices and queues it for billing, in one transaction. Gives
  /// nothing if a product is unknown.
  std::optional<Order> place(const std::string& customer, const std::vector<std::string>& skus,
                             const std::string& details) {
    const auto work = [&](hads::Connection& c) {
      auto order = c.queryOptional<Order>(
          R"(INSERT INTO orders (customer, skus, total, details)
             SELECT $1, $2, sum(price), $3
             FROM unnest($2::text[]) AS sku JOIN products USING (sku)
             HAVING count(*) = cardinality($2)
             RETURNING id, customer, skus, total, details)",
          customer, skus, details);
      if (order) {
        c.execute("INSERT INTO billing_queue (order_id) VALUES ($1)", order->id);
        c.execute("NOTIFY billing_queue");
      }
      return order;
    };
    return db_.write(work, {.token = &lastWrite_});
  }

  /// The newest order whose details contain that JSON. A replica answers if it has caught up.
  std::optional<Order> newestWith(const std::string& details) {
    const auto work = [&](hads::Connection& c) {
      return c.queryOptional<Order>(
          R"(SELECT id, customer, skus, total, details FROM orders
             WHERE details @> $1 ORDER BY placed_at DESC LIMIT 1)",
          details);
    };
    return db_.read(work, {.after = &lastWrite_});
  }

 private:
  hads::HighAvailableDataSource& db_;
  hads::WriteToken lastWrite_;
};

}  // namespace shop
