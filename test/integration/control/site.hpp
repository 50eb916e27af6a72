#pragma once

#include <future>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "integration/control/application.hpp"
#include "support/fleet.hpp"

namespace hads::test {

/// A primary that has room for 20 connections, and its asynchronous replica. The table `stock` has
/// the row (1, 0, 'new').
struct ServerPair {
  std::unique_ptr<DatabaseServer> primary;
  std::unique_ptr<DatabaseServer> replica;
};

/// One for each kind and the whole process. Leave it as it was.
ServerPair& sharedPair(ServerKind kind);

/// An application in this process, with a control channel, on real servers.
struct Site {
  /// `lines` are those of its file. It returns once the nodes have been probed.
  explicit Site(const std::string& lines);
  /// With the nodes db1, which is the primary, and db2.
  explicit Site(ServerKind kind, const std::string& lines = "");

  RunResult steer(Argv arguments) const;
  /// Repeats the command until its output has `part`, and gives that output.
  std::string awaitOutput(const Argv& arguments, const std::string& part) const;

  TempDir folder;
  std::string endpoint = "ipc://" + folder.file("hads.sock");
  std::string file;
  std::unique_ptr<HighAvailableDataSource> db;
};

/// Runs `hads check` on a file of these lines, with limits that a busy machine does not reach.
RunResult checkLines(const std::string& lines, const Argv& options = {});
std::string pairLines(ServerKind kind);

/// How `hads statements` names a line of the caller's file.
std::string lineHere(int offset, std::source_location here = std::source_location::current());

/// A call on another thread, which is stopped at the end of the scope if it is still running.
class BackgroundCall {
 public:
  explicit BackgroundCall(const std::function<void(const Options&)>& call)
      : done_{std::async(std::launch::async, call, Options{.stop = stop_.get_token()})} {}
  BackgroundCall(const BackgroundCall&) = delete;
  BackgroundCall& operator=(const BackgroundCall&) = delete;
  ~BackgroundCall() { stop_.request_stop(); }

  /// Waits for its end, and throws what it threw.
  void finish();

 private:
  std::stop_source stop_;
  std::future<void> done_;
};

}  // namespace hads::test
