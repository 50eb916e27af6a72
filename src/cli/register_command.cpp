#include "cli/register_command.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <optional>
#include <utility>

#include "base/local_file.hpp"
#include "config/json.hpp"
#include "control/reply.hpp"
#include "hads/error.hpp"
#include "hads/high_available_data_source.hpp"

namespace hads::cli {
namespace {

constexpr std::size_t kMaxDataFileBytes = std::size_t{64} * 1024;

/// Holds back the signals that end the command, in this thread and in those that it starts.
class EndSignals {
 public:
  EndSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    struct sigaction hangUp{};
    sigaction(SIGHUP, nullptr, &hangUp);
    if (hangUp.sa_handler != SIG_IGN) sigaddset(&signals_, SIGHUP);  // Unless under nohup.
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  /// Whether one arrived within a tenth of a second.
  bool arrived() const {
    const timespec tenth{.tv_sec = 0, .tv_nsec = 100'000'000};
    return sigtimedwait(&signals_, nullptr, &tenth) > 0;
  }

 private:
  sigset_t signals_{};
};

/// Prints the events of several threads as one numbered series.
class RegisterLog {
 public:
  explicit RegisterLog(const RegisterArguments& arguments) : arguments_{arguments} {}

  void print(Severity severity, std::string message) {
    const std::scoped_lock lock{mutex_};
    const Event event{.sequence = ++sequence_,
                      .time = std::chrono::system_clock::now(),
                      .severity = severity,
                      .node = arguments_.name,
                      .message = std::move(message)};
    std::FILE* const stream = arguments_.json || severity == Severity::info ? stdout : stderr;
    const std::string line =
        arguments_.json ? encode(detail::control::toRecord(event)) : toString(event);
    std::fputs((line + '\n').c_str(), stream);
    std::fflush(stream);
  }

 private:
  const RegisterArguments& arguments_;
  std::mutex mutex_;
  std::uint64_t sequence_ = 0;
};

Properties readDataFile(const std::string& path) {
  Properties data;
  try {
    const std::string bytes = detail::readFile(path, kMaxDataFileBytes);
    const std::string_view text = detail::plainText(bytes);
    for (const detail::Entry& entry :
         detail::looksLikeJson(text) ? detail::parseJson(text) : detail::parseProperties(text))
      data[entry.key] = entry.value.substr(0, entry.value.size() - entry.looseBlanks);
  } catch (const detail::SyntaxError& error) {
    throw ConfigError{fmt::format("{}:{}: {}", path, error.line(), error.cause())};
  }
  return data;
}

Properties dataOf(const RegisterArguments& arguments) {
  Properties data = arguments.dataFile.empty() ? Properties{} : readDataFile(arguments.dataFile);
  for (std::size_t i = 0; i < arguments.assignments.size(); ++i) {
    const std::string& assignment = arguments.assignments[i];
    const auto equals = assignment.find('=');
    // By position, since the text may be half of a password.
    if (equals == 0 || equals == std::string::npos)
      throw ConfigError{fmt::format("data argument {} is not of the form KEY=VALUE", i + 1)};
    data[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return data;
}

ZookeeperConfig withPassword(ZookeeperConfig config) {
  if (config.username.empty() || !config.password.empty()) return config;
  const char* const password = secure_getenv("HADS_ZOOKEEPER_PASSWORD");
  if (password == nullptr)
    throw ConfigError{"--user needs its password in the variable HADS_ZOOKEEPER_PASSWORD"};
  config.password = password;
  return config;
}

/// The user name and password of the first prefix that has a user name.
Credentials credentialsIn(const Properties& data) {
  constexpr std::string_view kKey = "username";
  for (const auto& [key, value] : data) {
    if (key != kKey && !key.ends_with(".username")) continue;
    const auto password = data.find(key.substr(0, key.size() - kKey.size()) + "password");
    return {value, password == data.end() ? "" : password->second};
  }
  return {};
}

Config checkedDatabase(const RegisterArguments& arguments, const Properties& data) {
  Config config;
  config.nodes = {{.name = "check", .url = arguments.checkUrl, .origin = Origin::file}};
  config.hooks.log = nullptr;
  if (const Credentials listed = credentialsIn(data); !listed.username.empty())
    config.hooks.credentials = [listed](std::string_view) { return Credentials{listed}; };
  return config;
}

}  // namespace

int runRegister(const RegisterArguments& arguments) {
  const EndSignals signals;
  const ZookeeperConfig zookeeper = withPassword(arguments.zookeeper);
  const Properties data = dataOf(arguments);
  ZookeeperNodeRegister::check(zookeeper, arguments.name, data);

  RegisterLog log{arguments};
  std::optional<HighAvailableDataSource> database;
  if (!arguments.checkUrl.empty()) database.emplace(checkedDatabase(arguments, data));

  std::optional<ZookeeperNodeRegister> entry;
  NodeState lastState = NodeState::starting;
  do {
    NodeStatus node;
    node.state = NodeState::up;
    if (database) node = database->status().nodes.at(0);
    if (std::exchange(lastState, node.state) == node.state) continue;
    if (node.state == NodeState::up && !entry) {
      entry.emplace(zookeeper, arguments.name, data,
                    [&log](const Event& event) { log.print(event.severity, event.message); });
    } else if (node.state == NodeState::down) {
      entry.reset();
      log.print(Severity::warning, "not listed while the database is down: " + node.reason);
    }
  } while (!signals.arrived());

  entry.reset();
  log.print(Severity::info, "stopped");
  return EXIT_SUCCESS;
}

}  // namespace hads::cli
