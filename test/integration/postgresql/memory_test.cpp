#include <doctest/doctest.h>
#include <malloc.h>

#include <functional>
#include <map>
#include <string>

#include "integration/postgresql/client.hpp"

namespace hads::test {
namespace {

constexpr std::size_t kMegabyte = std::size_t{1} << 20;

/// Always zero under the sanitizers, whose allocators do not count.
std::size_t allocatedBytes() {
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

TEST_CASE("a connection reports the buffers that a large value has left in libpq") {
  const std::string large(8 * kMegabyte, 'x');
  const std::string rows = "SELECT repeat('x', 8 << 20), 1 / (3 - n) FROM generate_series(1, $1) n";
  const Values two{Value::integer(2)};
  const std::map<std::string, std::function<void(Client&)>> uses{
      {"row", [&](Client& c) { c.query(rows, two); }},
      {"row before an error", [&](Client& c) { c.refusal(rows, {Value::integer(3)}); }},
      {"script", [&](Client& c) { c.script("SELECT repeat('x', 8 << 20)"); }},
      {"long script", [&](Client& c) { c.script("SELECT length('" + large + "')"); }},
      {"text", [&](Client& c) { c.query("SELECT length($1)", {Value::text(large)}); }},
      {"notice",
       [&](Client& c) { c.script("DO $$BEGIN RAISE INFO '%', lpad('', 8 << 20); END$$"); }},
      {"batch", [&](Client& c) { c.statement(rows).executeBatch(two, 1, c.waiter()); }},
      {"closed stream", [&](Client& c) {
         c.statement(rows).openStream(two, c.waiter());
         c.statement(rows).closeStream(c.waiter());
       }}};
  for (const auto& use : uses) {
    INFO(use.first);
    Client client{sharedServer(ServerKind::postgres).url()};
    CHECK(client->retainedBytes() < kMegabyte);
    use.second(client);
    CHECK(client->retainedBytes() > kMegabyte);
  }
}

TEST_CASE("many small rows, read or written, leave no large buffer") {
  Client client{sharedServer(ServerKind::postgres).url()};
  const std::string cell(8000, 'x');
  const Values cells(2000, Value::text(cell));
  const std::size_t before = allocatedBytes();
  CHECK(client.query("SELECT repeat('x', 1000), generate_series(1, 20000)").size() == 20000);
  client.statement("SELECT length($1)").executeBatch(cells, cells.size(), client.waiter());
  CHECK(client->retainedBytes() < kMegabyte);
  CHECK(allocatedBytes() < before + kMegabyte);
}

TEST_CASE("a query that names bytea gets its bytes in binary from its first run") {
  for (const bool keepsState : {true, false}) {
    SessionDefaults defaults;
    defaults.keepsState = keepsState;
    Client client{sharedServer(ServerKind::postgres).url(), defaults};
    CHECK(client.refusal("SELECT nothing::bytea") == "42703");
    CHECK(client.refusal("SELECT $1::bytea", {Value::text("\\xz")}).starts_with("22"));
    const ResultSet rows = client.query("SELECT repeat('x', 1 << 20)::bytea");
    CHECK((rows[0].get<Bytes>(0) == Bytes(kMegabyte, std::byte{'x'})));
    // In hex, the row would have taken two megabytes.
    CHECK(client->retainedBytes() < kMegabyte * 3 / 2);
  }
}

TEST_CASE("bytes that come as text are read row by row, to the end or to an error") {
  const std::string sql = "SELECT int4send(6 / (4 - n)), n::numeric FROM generate_series(1, $1) n";
  for (const bool keepsState : {true, false}) {
    SessionDefaults defaults;
    defaults.keepsState = keepsState;
    Client client{sharedServer(ServerKind::postgres).url(), defaults};
    CHECK(client.refusal(sql, {Value::integer(4)}) == "22012");
    CHECK(client.query(sql, {Value::integer(0)}).columns().size() == 2);
    const ResultSet rows = client.query(sql, {Value::integer(3)});
    REQUIRE(rows.size() == 3);
    CHECK(toString(rows[2].get<Value>(0)) == "\\x00000006");
    CHECK(rows[2].get<int>(1) == 3);
  }
}

}  // namespace
}  // namespace hads::test
