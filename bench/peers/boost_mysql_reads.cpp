// Point reads through Boost.MySQL's pool, from coroutines on one thread. Prints the reads a second.
// Usage: boost_mysql_reads PORT USER PASSWORD DATABASE COROUTINES SECONDS ROWS

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/mysql/connection_pool.hpp>
#include <boost/mysql/results.hpp>
#include <boost/mysql/with_params.hpp>
#include <chrono>
#include <iostream>
#include <random>

namespace {

namespace asio = boost::asio;
namespace mysql = boost::mysql;

struct Readers {
  mysql::connection_pool pool;
  std::uniform_int_distribution<int> key;
  std::minstd_rand random{std::random_device{}()};
  int reads = 0;

  asio::awaitable<void> read() {
    for (mysql::results rows;; ++reads) {
      mysql::pooled_connection connection = co_await pool.async_get_connection();
      co_await connection->async_execute(
          mysql::with_params("SELECT id, name, price FROM items WHERE id = {}", key(random)), rows);
      rows.rows().at(0).at(0).as_int64();
      // By default the pool resets the session, which would cost it a second round trip.
      connection.return_without_reset();
    }
  }
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 8) return 2;
  mysql::pool_params settings;
  settings.server_address.emplace_host_and_port("127.0.0.1",
                                                static_cast<std::uint16_t>(std::stoi(argv[1])));
  settings.username = argv[2];
  settings.password = argv[3];
  settings.database = argv[4];
  settings.ssl = mysql::ssl_mode::disable;
  settings.initial_size = settings.max_size = 8;

  asio::io_context io{1};
  Readers readers{{io, std::move(settings)}, std::uniform_int_distribution{1, std::stoi(argv[7])}};
  readers.pool.async_run(asio::detached);
  for (int left = std::stoi(argv[5]); left > 0; --left) {
    asio::co_spawn(io, readers.read(), [](const std::exception_ptr& error) {
      if (error) std::rethrow_exception(error);
    });
  }
  // The pool connects meanwhile.
  io.run_for(std::chrono::milliseconds{200});
  readers.reads = 0;
  const std::chrono::seconds length{std::stoi(argv[6])};
  io.run_for(length);
  std::cout << readers.reads / length.count() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
