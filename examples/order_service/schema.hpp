#pragma once

#include <array>
#include <cstddef>
#include <hads/hads.hpp>

namespace shop {

/// Each script takes the schema one version further. Add new ones at the end.
inline constexpr std::array kMigrations{
    R"(CREATE TABLE products (
         sku   text PRIMARY KEY,
         price numeric(12, 2) NOT NULL CONSTRAINT price_not_negative CHECK (price >= 0),
         tags  text[] NOT NULL);
       CREATE TABLE orders (
         id        uuid PRIMARY KEY DEFAULT gen_random_uuid(),
         customer  text NOT NULL,
         skus      text[] NOT NULL,
         total     numeric(12, 2) NOT NULL,
         details   jsonb NOT NULL,
         placed_at timestamptz NOT NULL DEFAULT now());
       CREATE TABLE billing_queue (
         position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
         order_id uuid NOT NULL REFERENCES orders);
       CREATE TABLE accounts (
         customer text PRIMARY KEY,
         owed     numeric(14, 2) NOT NULL))",

    R"(CREATE FUNCTION announce_product() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN
           PERFORM pg_notify('products', OLD.sku);
           RETURN NULL;
         END $$;
       CREATE TRIGGER announce AFTER UPDATE OR DELETE ON products
         FOR EACH ROW EXECUTE FUNCTION announce_product())",

    R"(ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
       CREATE POLICY own_orders ON orders
         USING (customer = current_setting('shop.customer', true)
                OR current_setting('shop.billing', true) = 'on'))",
};

/// Runs the scripts that the database has not had, all or none. Instances that start together take
/// turns, because each holds the lock until its transaction ends.
inline void migrate(hads::HighAvailableDataSource& db) {
  db.write([](hads::Connection& c) {
    c.query("SELECT pg_advisory_xact_lock(hashtext($1))", "order_service migrations");
    c.execute("CREATE TABLE IF NOT EXISTS migrations (version integer PRIMARY KEY)");
    const auto applied = c.queryOne<std::size_t>("SELECT count(*) FROM migrations");
    for (std::size_t next = applied; next < kMigrations.size(); ++next) {
      c.executeScript(kMigrations.at(next));
      c.execute("INSERT INTO migrations VALUES ($1)", next + 1);
    }
  });
}

}  // namespace shop
