#pragma once

#include <hads/boost_uuid.hpp>
#include <hads/hads.hpp>
#include <hads/nlohmann_json.hpp>
#include <optional>
#include <string>
#include <vector>

namespace shop {

struct NewOrder {
  std::string customer;
  std::vector<std::string> skus;
  nlohmann::json details;
};

struct Order {
  boost::uuids::uuid id;
  std::string customer;
  std::vector<std::string> skus;
  hads::Decimal total;
  nlohmann::json details;
};

/// The orders as one client sees them: it always finds those that it has placed. For one thread at
/// a time.
class Orders {
 public:
  explicit Orders(hads::HighAvailableDataSource& db) : db_{db} {}

  /// Stores the order at the present prices and queues it for billing, in one transaction. Gives
  /// nothing if a product is unknown.
  std::optional<Order> place(const NewOrder& wanted) {
    const auto work = [&](hads::Connection& c) {
      auto order = c.queryOptional<Order>(
          R"(INSERT INTO orders (customer, skus, total, details)
             SELECT $1, $2, sum(price), $3
             FROM unnest($2::text[]) AS sku JOIN products USING (sku)
             HAVING count(*) = cardinality($2)
             RETURNING id, customer, skus, total, details)",
          wanted);
      if (order) {
        c.execute("INSERT INTO billing_queue (order_id) VALUES ($1)", order->id);
        c.execute("NOTIFY billing_queue");
      }
      return order;
    };
    return db_.write(work, {.token = &lastWrite_});
  }

  /// The newest order whose details contain that JSON. A replica answers if it has caught up.
  std::optional<Order> newestWith(const nlohmann::json& details) {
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
