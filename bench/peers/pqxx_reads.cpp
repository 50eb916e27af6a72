// Point reads through libpqxx: each thread has a connection and a prepared statement.
// Usage: pqxx_reads URL THREADS SECONDS ROWS. Prints the reads a second.

#include <atomic>
#include <chrono>
#include <iostream>
#include <list>
#include <pqxx/connection>
#include <pqxx/nontransaction>
#include <random>
#include <thread>
#include <tuple>

int main(int argc, char** argv) try {
  if (argc != 5) return 2;
  const std::chrono::duration<double> length{std::stod(argv[3])};
  const int rows = std::stoi(argv[4]);
  std::list<pqxx::connection> connections;
  for (int left = std::stoi(argv[2]); left > 0; --left) {
    connections.emplace_back(argv[1]).prepare(
        "one", "SELECT abalance FROM pgbench_accounts WHERE aid = $1");
  }

  std::atomic<int> reads{0};
  const auto end = std::chrono::steady_clock::now() + length;
  const auto read = [&](pqxx::connection& connection) {
    std::minstd_rand random{std::random_device{}()};
    std::uniform_int_distribution key{1, rows};
    pqxx::nontransaction session{connection};
    for (; std::chrono::steady_clock::now() < end; ++reads) {
      std::ignore = session.exec(pqxx::prepped{"one"}, key(random)).one_field().as<int>();
    }
  };
  std::list<std::thread> threads;
  for (auto& connection : connections) threads.emplace_back(read, std::ref(connection));
  for (std::thread& thread : threads) thread.join();
  std::cout << reads / length.count() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
