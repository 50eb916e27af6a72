// `copyIn` beside libpq's own COPY.

#include <fmt/format.h>
#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>

#include "common/measure.hpp"
#include "common/report.hpp"
#include "common/setup.hpp"
#include "raw_clients.hpp"
#include "sections.hpp"
#include "support/relay.hpp"

namespace hads::bench {
namespace {

/// Both sides make each row as they need it.
auto lazyItems(std::int64_t count) {
  return std::views::iota(std::int64_t{0}, count) | std::views::transform([](std::int64_t id) {
           return Item{id, "item " + std::to_string(id), static_cast<double>(id) / 4};
         });
}

/// COPY as a careful program writes it: text that is escaped, and sent 64 KiB at a time.
class RawCopier {
 public:
  explicit RawCopier(int port)
      : link_{PQconnectdb(fmt::format("host=127.0.0.1 port={} dbname={} user={} password={}", port,
                                      test::DatabaseServer::kDatabase, test::DatabaseServer::kUser,
                                      test::DatabaseServer::kPassword)
                              .c_str()),
              PQfinish} {}

  void copy(std::int64_t count) {
    expect(PQexec(link_.get(), "COPY items (id, name, price) FROM STDIN"), PGRES_COPY_IN);
    for (const Item& item : lazyItems(count)) {
      addNumber(item.id, '\t');
      addText(item.name, '\t');
      addNumber(item.price, '\n');
      if (text_.size() >= std::size_t{64} * 1024) send();
    }
    send();
    require(PQputCopyEnd(link_.get(), nullptr) == 1, "libpq to end a COPY");
    expect(PQgetResult(link_.get()), PGRES_COMMAND_OK);
    require(PQgetResult(link_.get()) == nullptr, "one result of a COPY");
  }

 private:
  static void expect(PGresult* result, ExecStatusType status) {
    const std::unique_ptr<PGresult, decltype(&PQclear)> owner{result, PQclear};
    require(PQresultStatus(result) == status, "libpq's COPY to succeed");
  }

  template <class Number>
  void addNumber(Number number, char separator) {
    std::array<char, 32> digits;
    text_.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
    text_ += separator;
  }

  void addText(std::string_view text, char separator) {
    for (const char c : text) {
      if (c == '\\' || c == '\t' || c == '\n' || c == '\r') text_ += '\\';
      text_ += c;
    }
    text_ += separator;
  }

  void send() {
    require(PQputCopyData(link_.get(), text_.data(), static_cast<int>(text_.size())) == 1,
            "libpq to take rows");
    text_.clear();
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> link_;
  std::string text_;
};

/// MySQL has no bulk command, so hads sends many rows in each INSERT.
void copyIntoMysql(test::ServerKind kind) {
  const auto server = test::startServer(kind);
  const test::Relay relay{server->port()};
  const auto db = open({.nodes = {serverNode(server->url(relay.port()))}});
  db->getConnection().execute("CREATE TABLE items (id INTEGER, name TEXT, price DOUBLE)");
  const auto copyIn = [&](std::int64_t count) {
    return peakDuring([&] {
      db->write(
          [&](Connection& c) { c.copyIn("items", {"id", "name", "price"}, lazyItems(count)); });
    });
  };
  const int before = relay.roundTrips();
  copyIn(10'000);
  const int trips = relay.roundTrips() - before;
  const double few = copyIn(100'000);
  compare("MySQL: `copyIn` of a million, memory", copyIn(1'000'000), "100,000", few, kMebibytes,
          atMostTimes(1.05));
  beginLimits();
  limit("MySQL: round trips for 10,000 rows", trips, 100, kCount);
}

}  // namespace

void copySection() {
  constexpr std::int64_t kRows = 1'000'000;
  const auto server = test::startServer(test::ServerKind::postgres);
  const auto db = open({.nodes = {serverNode(server->url())}});
  // Without an index or a log the server is at its fastest, so the client's share is largest.
  db->getConnection().execute("CREATE UNLOGGED TABLE items (id INTEGER, name TEXT, price FLOAT8)");
  RawCopier raw{server->port()};

  const std::vector<std::string> columns{"id", "name", "price"};
  const auto copyIn = [&](std::int64_t count) {
    db->write([&](Connection& c) { c.copyIn("items", columns, lazyItems(count)); });
  };
  const auto round = [&](const std::function<void()>& copy) -> Round {
    return [&, copy] {
      db->getConnection().execute("TRUNCATE items");
      const double taken = timeOnce(copy);
      require(
          db->getConnection().queryOne<std::int64_t>(
              "SELECT count(*) FROM items WHERE name = 'item ' || id AND price * 4 = id") == kRows,
          "the rows that it copied");
      return taken;
    };
  };
  const std::vector<double> times =
      interleave(9, {round([&] { copyIn(kRows); }), round([&] { raw.copy(kRows); })});

  const auto peaksOf = [&](std::int64_t count) {
    db->getConnection().execute("TRUNCATE items");
    const double in = peakDuring([&] { copyIn(count); });
    const double out = peakDuring([&] {
      Connection connection = db->getConnection();
      std::int64_t sum = 0;
      for (const Row& row : connection.copyOut("items", columns)) sum += row.get<std::int64_t>(0);
      require(sum == count * (count - 1) / 2, "every row of the copy");
    });
    return std::pair{in, out};
  };
  // The first run touches the pages that any copy needs.
  peaksOf(kRows);
  const auto few = peaksOf(kRows);
  const auto many = peaksOf(5 * kRows);

  printHeading("Copying a million rows",
               "An integer, a text and a double, made as they are sent, into an unlogged table on "
               "loopback.\nMemory is the peak of the whole process's resident memory.");
  beginComparisons();
  compare("`copyIn`", times[0], "libpq", times[1], kMilliseconds, atMostTimes(1.2));
  compare("`copyIn` of five million, memory", many.first, "one million", few.first, kMebibytes,
          atMostTimes(1.05));
  compare("`copyOut` of five million, memory", many.second, "one million", few.second, kMebibytes,
          atMostTimes(1.05));
  if (std::ranges::count(test::serverKinds(), test::ServerKind::mysql) > 0)
    copyIntoMysql(test::ServerKind::mysql);
}

}  // namespace hads::bench
