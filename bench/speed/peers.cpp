#include "peers.hpp"

#include <Poco/Data/SQLite/Connector.h>
#include <Poco/Data/SessionPool.h>
#include <fmt/format.h>
#include <soci/connection-pool.h>
#include <sys/stat.h>

#include <sstream>
#include <thread>

#include "support/paths.hpp"

namespace hads::bench {
namespace {

constexpr const char* kHikariJars =
    "/usr/share/java/HikariCP.jar:/usr/share/java/sqlite-jdbc.jar:"
    "/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar";

/// For reading too, so that opening does not wait for the other end.
std::FILE* openFifo(const std::string& path) {
  std::FILE* fifo = mkfifo(path.c_str(), 0600) == 0 ? std::fopen(path.c_str(), "r+") : nullptr;
  require(fifo != nullptr, "a named pipe");
  return fifo;
}

}  // namespace

Hikari::Hikari(const std::string& file, int poolSize)
    : requests_{openFifo(folder_.file("requests")), std::fclose},
      jvm_{{"java", "-cp", kHikariJars, test::sourceDir() + "/bench/speed/HikariPeer.java", file,
            std::to_string(poolSize), folder_.file("requests")}} {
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
  const std::size_t before = jvm_.out().size();
  fmt::print(requests_.get(), "{} {} {}\n", work, threads, length / 1ms);
  std::fflush(requests_.get());
  std::this_thread::sleep_for(length);
  const auto answered = [&] { return jvm_.out().find('\n', before) != std::string::npos; };
  if (!test::eventually([&] { return answered() || !jvm_.running(); }, 2min) || !answered())
    throw std::runtime_error{"HikariPeer.java gave no answer\n" + jvm_.err()};

  std::istringstream line{jvm_.out().substr(before)};
  std::vector<double> numbers;
  for (double number = 0; line >> number;) numbers.push_back(number);
  return numbers;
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
