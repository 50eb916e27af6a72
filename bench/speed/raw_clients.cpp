#include "raw_clients.hpp"

#include <endian.h>
#include <fmt/format.h>
#include <libpq-fe.h>
#include <mysql.h>
#include <sqlite3.h>

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "common/measure.hpp"

namespace hads::bench {
namespace {

using test::DatabaseServer;

template <auto Free>
struct Freeing {
  void operator()(auto* handle) const { Free(handle); }
};

template <class Handle, auto Free>
using Owned = std::unique_ptr<Handle, Freeing<Free>>;

class RawPostgres final : public RawClient {
 public:
  explicit RawPostgres(int port)
      : link_{PQconnectdb(fmt::format("host=127.0.0.1 port={} dbname={} user={} password={}", port,
                                      DatabaseServer::kDatabase, DatabaseServer::kUser,
                                      DatabaseServer::kPassword)
                              .c_str())} {
    std::string numbered = kOneItem;
    prepare("one", numbered.replace(numbered.find('?'), 1, "$1"));
    prepare("all", kAllItems);
  }

  Item one(std::int64_t id) override {
    std::array<char, 24> text{};
    std::to_chars(text.data(), &text.back(), id);
    const char* const value = text.data();
    const Result result{PQexecPrepared(link_.get(), "one", 1, &value, nullptr, nullptr, kBinary)};
    require(PQntuples(result.get()) == 1, "a row from libpq");
    return item(result.get(), 0);
  }

  std::vector<Item> all() override {
    const Result result{PQexecPrepared(link_.get(), "all", 0, nullptr, nullptr, nullptr, kBinary)};
    const int rows = PQntuples(result.get());
    std::vector<Item> items;
    items.reserve(static_cast<std::size_t>(rows));
    for (int row = 0; row < rows; ++row) items.push_back(item(result.get(), row));
    return items;
  }

 private:
  using Result = Owned<PGresult, PQclear>;
  /// The faster of the two result formats.
  static constexpr int kBinary = 1;

  void prepare(const char* name, const std::string& sql) {
    const Result result{PQprepare(link_.get(), name, sql.c_str(), 0, nullptr)};
    require(PQresultStatus(result.get()) == PGRES_COMMAND_OK, "libpq to prepare a statement");
  }

  static Item item(const PGresult* result, int row) {
    std::uint32_t id = 0;
    std::uint64_t price = 0;
    std::memcpy(&id, PQgetvalue(result, row, 0), sizeof id);
    std::memcpy(&price, PQgetvalue(result, row, 2), sizeof price);
    return {static_cast<std::int32_t>(be32toh(id)),
            {PQgetvalue(result, row, 1), static_cast<std::size_t>(PQgetlength(result, row, 1))},
            std::bit_cast<double>(be64toh(price))};
  }

  Owned<PGconn, PQfinish> link_;
};

class RawMariadb final : public RawClient {
 public:
  explicit RawMariadb(int port) {
    require(mysql_real_connect(link_.get(), "127.0.0.1", DatabaseServer::kUser,
                               DatabaseServer::kPassword, DatabaseServer::kDatabase,
                               static_cast<unsigned>(port), nullptr, 0) != nullptr,
            "Connector/C to connect");
    one_ = prepare(kOneItem);
    all_ = prepare(kAllItems);
    MYSQL_BIND parameter = binding(MYSQL_TYPE_LONGLONG, &wanted_);
    mysql_stmt_bind_param(one_.get(), &parameter);
  }

  Item one(std::int64_t id) override {
    wanted_ = id;
    execute(one_.get());
    require(mysql_stmt_fetch(one_.get()) == 0, "a row from Connector/C");
    return item();
  }

  std::vector<Item> all() override {
    execute(all_.get());
    std::vector<Item> items;
    items.reserve(mysql_stmt_num_rows(all_.get()));
    while (mysql_stmt_fetch(all_.get()) == 0) items.push_back(item());
    return items;
  }

 private:
  using Prepared = Owned<MYSQL_STMT, mysql_stmt_close>;

  static MYSQL_BIND binding(enum_field_types type, void* buffer) {
    MYSQL_BIND bound{};
    bound.buffer_type = type;
    bound.buffer = buffer;
    return bound;
  }

  Prepared prepare(const char* sql) {
    Prepared statement{mysql_stmt_init(link_.get())};
    require(mysql_stmt_prepare(statement.get(), sql, std::strlen(sql)) == 0,
            "Connector/C to prepare a statement");
    std::array columns{binding(MYSQL_TYPE_LONGLONG, &id_), binding(MYSQL_TYPE_STRING, name_.data()),
                       binding(MYSQL_TYPE_DOUBLE, &price_)};
    columns[1].buffer_length = name_.size();
    columns[1].length = &nameLength_;
    mysql_stmt_bind_result(statement.get(), columns.data());
    return statement;
  }

  static void execute(MYSQL_STMT* statement) {
    require(mysql_stmt_execute(statement) == 0 && mysql_stmt_store_result(statement) == 0,
            "Connector/C to run a statement");
  }

  Item item() const { return {id_, {name_.data(), nameLength_}, price_}; }

  Owned<MYSQL, mysql_close> link_{mysql_init(nullptr)};
  Prepared one_;
  Prepared all_;
  std::int64_t wanted_ = 0;
  std::int64_t id_ = 0;
  std::array<char, 64> name_{};
  unsigned long nameLength_ = 0;
  double price_ = 0;
};

class RawSqlite final : public RawClient {
 public:
  explicit RawSqlite(const std::string& file) {
    sqlite3* opened = nullptr;
    sqlite3_open_v2(file.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    link_.reset(opened);
    one_ = prepare(kOneItem);
    all_ = prepare(kAllItems);
  }

  Item one(std::int64_t id) override {
    sqlite3_bind_int64(one_.get(), 1, id);
    require(sqlite3_step(one_.get()) == SQLITE_ROW, "a row from SQLite");
    Item found = item(one_.get());
    sqlite3_reset(one_.get());
    return found;
  }

  std::vector<Item> all() override {
    std::vector<Item> items;
    while (sqlite3_step(all_.get()) == SQLITE_ROW) items.push_back(item(all_.get()));
    sqlite3_reset(all_.get());
    return items;
  }

 private:
  using Prepared = Owned<sqlite3_stmt, sqlite3_finalize>;

  Prepared prepare(const char* sql) {
    sqlite3_stmt* statement = nullptr;
    require(sqlite3_prepare_v2(link_.get(), sql, -1, &statement, nullptr) == SQLITE_OK,
            "SQLite to prepare a statement");
    return Prepared{statement};
  }

  static Item item(sqlite3_stmt* row) {
    const auto* name = reinterpret_cast<const char*>(sqlite3_column_text(row, 1));
    return {sqlite3_column_int64(row, 0),
            {name, static_cast<std::size_t>(sqlite3_column_bytes(row, 1))},
            sqlite3_column_double(row, 2)};
  }

  Owned<sqlite3, sqlite3_close> link_;
  Prepared one_;
  Prepared all_;
};

}  // namespace

std::unique_ptr<RawClient> rawPostgres(int port) { return std::make_unique<RawPostgres>(port); }
std::unique_ptr<RawClient> rawMariadb(int port) { return std::make_unique<RawMariadb>(port); }
std::unique_ptr<RawClient> rawSqlite(const std::string& file) {
  return std::make_unique<RawSqlite>(file);
}

}  // namespace hads::bench
