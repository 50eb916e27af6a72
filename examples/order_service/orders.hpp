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

/// Each call runs as one customer, and the table's policy hides the orders of all others.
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
    return db_.write(work, as(wanted.customer));
  }

  /// The customer's newest order whose details contain that JSON.
  std::optional<Order> newestWith(const std::string& customer, const nlohmann::json& details) {
    const auto work = [&](hads::Connection& c) {
      return c.queryOptional<Order>(
          R"(SELECT id, customer, skus, total, details FROM orders
             WHERE details @> $1 ORDER BY placed_at DESC LIMIT 1)",
          details);
    };
    return db_.read(work, as(customer));
  }

 private:
  static hads::Options as(const std::string& customer) {
    return {.settings = {{"shop.customer", customer}}};
  }

  hads::HighAvailableDataSource& db_;
};

}  // namespace shop
