// Queries the PostgreSQL server at the URL in its argument, then prints how SQLite is refused.

#include <hads/hads.hpp>
#include <hads/testing.hpp>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  hads::HighAvailableDataSource db{hads::Config::fromUrl(argv[1])};
  std::cout << db.read([](hads::Connection& conn) { return conn.queryOne<int>("SELECT 6 * 7"); })
            << '\n';

  try {
    const hads::HighAvailableDataSource file{hads::Config::fromUrl("sqlite:shop.db?mode=rwc")};
  } catch (const hads::ConfigError& error) {
    std::cout << error.what() << '\n';
  }
  try {
    const hads::TestDataSource throwaway;
  } catch (const hads::ConfigError& error) {
    std::cout << error.what() << '\n';
  }
}
