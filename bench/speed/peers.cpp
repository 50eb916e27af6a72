#include "peers.hpp"

#include <Poco/Data/SQLite/Connector.h>
#include <Poco/Data/SessionPool.h>
#include <fmt/format.h>
#include <soci/connection-pool.h>

#include <memory>

namespace hads::bench {

Hikari::Hikari(const std::string& file, int poolSize)
    : java_{"speed/HikariPeer.java", {file, std::to_string(poolSize)}} {
  for (const int threads : {1, 2, 32, 1, 2, 32}) borrowAndReturn(threads, 1s);
}

double Hikari::borrowAndReturn(int threads, Duration length) {
  return ask("borrow", threads, length).at(countsProcessorTime() ? 1 : 0);
}

Waits Hikari::crowd(int threads, Duration length) {
  const std::vector<double> answer = ask("crowd", threads, length);
  return {answer.at(0), answer.at(1), answer.at(2), answer.at(3)};
}

std::vector<double> Hikari::ask(const std::string& work, int threads, Duration length) {
  return java_.ask(fmt::format("{} {} {}", work, threads, length / 1ms), length);
}

Round sociRound(int threads, Duration length) {
  const auto pool = std::make_shared<soci::connection_pool>(8);
  return cycles(threads, length, [pool] { pool->give_back(pool->lease()); });
}

Round pocoRound(const std::string& file, int threads, Duration length) {
  Poco::Data::SQLite::Connector::registerConnector();
  const auto pool = std::make_shared<Poco::Data::SessionPool>("SQLite", file, 1, 64);
  return cycles<16>(threads, length, [pool] { pool->get(); });
}

}  // namespace hads::bench
