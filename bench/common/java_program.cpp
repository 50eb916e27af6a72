#include "common/java_program.hpp"

#include <sys/stat.h>

#include <sstream>
#include <stdexcept>
#include <thread>

#include "common/measure.hpp"
#include "support/paths.hpp"

namespace hads::bench {
namespace {

constexpr const char* kJars =
    "/usr/share/java/HikariCP.jar:/usr/share/java/sqlite-jdbc.jar:/usr/share/java/postgresql.jar:"
    "/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar";

/// It is opened for reading too, so that opening does not wait for the other end.
std::FILE* openFifo(const std::string& path) {
  std::FILE* fifo = mkfifo(path.c_str(), 0600) == 0 ? std::fopen(path.c_str(), "r+") : nullptr;
  require(fifo != nullptr, "a named pipe");
  return fifo;
}

test::Argv javaCommand(const std::string& file, const test::Argv& arguments,
                       const std::string& pipe) {
  test::Argv command{"java", "-cp", kJars, test::sourceDir() + "/bench/" + file};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(pipe);
  return command;
}

}  // namespace

JavaProgram::JavaProgram(const std::string& file, const test::Argv& arguments)
    : requests_{openFifo(folder_.file("requests")), std::fclose},
      jvm_{javaCommand(file, arguments, folder_.file("requests"))} {}

std::vector<double> JavaProgram::ask(const std::string& request, Duration takes) {
  const std::size_t before = jvm_.out().size();
  std::fputs((request + '\n').c_str(), requests_.get());
  std::fflush(requests_.get());
  std::this_thread::sleep_for(takes);
  const auto answered = [&] { return jvm_.out().find('\n', before) != std::string::npos; };
  if (!test::eventually([&] { return answered() || !jvm_.running(); }, 2min) || !answered())
    throw std::runtime_error{"Java gave no answer to: " + request + '\n' + jvm_.err()};

  std::istringstream line{jvm_.out().substr(before)};
  std::vector<double> numbers;
  for (double number = 0; line >> number;) numbers.push_back(number);
  return numbers;
}

}  // namespace hads::bench
