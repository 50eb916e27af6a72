#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "control/control_client.hpp"
#include "hads/options.hpp"

// Each command returns its exit code. `ConfigError` and `UsageError` from it mean `kBadUsage`, and
// any other exception `kFailed`.

namespace hads::cli {

constexpr int kSucceeded = 0;
constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

/// For the commands that open the databases of a file or a URL.
struct DatabaseArguments {
  std::string file;
  std::optional<std::string> url;
  std::optional<Duration> timeout;
  bool json = false;
  /// For `check`.
  bool requirePrimary = false;
  bool strict = false;
  int processes = 1;

  std::string sql;
  std::vector<std::string> parameters;
  bool read = false;
  bool write = false;
  std::string node;

  int threads = 4;
  std::optional<Duration> duration;
  Duration pause{};
  Duration interval = std::chrono::seconds{1};
  /// Replaces the file's control endpoint; `off` for none.
  std::string control;
};

int runCheck(const DatabaseArguments& arguments);
int runQuery(const DatabaseArguments& arguments);
int runLoad(const DatabaseArguments& arguments);

/// For the commands that talk to a running application.
struct ControlArguments {
  detail::control::Target targetAt(const std::string& endpoint,
                                   const std::stop_token& stop = {}) const {
    return {endpoint, keyFile, serverKey, timeout, stop};
  }

  /// Each `--control`, as it was given.
  std::vector<std::string> endpoints;
  std::string keyFile;
  std::string serverKey;
  Duration timeout = detail::control::kDefaultTimeout;
  bool json = false;

  /// For `status`.
  bool requirePrimary = false;

  /// For `statements`: the most entries in each of its two tables.
  std::size_t limit = 20;

  /// For `top` and `events`.
  bool once = false;
  Duration interval = std::chrono::seconds{1};
  std::uint64_t after = 0;

  std::string node;
  bool force = false;
  bool wait = false;
  Duration waitLimit = std::chrono::minutes{10};
};

int runStatus(const ControlArguments& arguments);
int runStatements(const ControlArguments& arguments);
int runTop(const ControlArguments& arguments);
int runEvents(const ControlArguments& arguments);
int runMetrics(const ControlArguments& arguments);
int runDrain(const ControlArguments& arguments);
int runResume(const ControlArguments& arguments);
int runKeygen(const std::string& path, bool json);
int runVersion(bool json);

}  // namespace hads::cli
