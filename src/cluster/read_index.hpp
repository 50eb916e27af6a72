#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "hads/driver.hpp"
#include "platform/waiting.hpp"
#include "session/server_progress.hpp"

namespace hads::detail {

class Marks;
class Node;
class Runtime;

/// Asks a cluster's primary for its position, once for all the reads that are waiting, and gives
/// `Marks` the cut. It has a connection of its own while it is in use, so that a full pool on the
/// primary does not keep reads from the replicas. Safe from any thread.
class ReadIndex {
 public:
  /// It is a member of `marks`.
  ReadIndex(Marks& marks, std::shared_ptr<Runtime> runtime)
      : marks_{marks}, runtime_{std::move(runtime)} {}

  void setWriters(std::vector<std::weak_ptr<Node>> writers, std::uint64_t term);
  /// Has it asked within a few milliseconds.
  void askSoon();
  /// Has it asked now. False if no cut from after this call has come by `until`, or none can.
  bool await(TimePoint until);
  /// Closes the connections unless they have been used lately.
  void closeIfIdle();

 private:
  struct OwnLink {
    std::unique_ptr<DriverConnection> connection;
    TimePoint openedAt;
  };
  /// By the id of the node.
  using Links = std::map<std::uint64_t, OwnLink>;

  /// Under the lock.
  void start();
  void run();
  std::vector<std::string> askAll(const std::vector<std::weak_ptr<Node>>& writers, Links& links);
  /// Empty unless the node is writable and has a position.
  std::string ask(Node& node, OwnLink& own);

  Marks& marks_;
  const std::shared_ptr<Runtime> runtime_;

  std::mutex mutex_;
  Condition ended_;
  std::vector<std::weak_ptr<Node>> writers_;
  std::uint64_t term_ = 0;
  /// Empty while the job has them.
  Links links_;
  /// The number of the last round that is wanted, has begun, has ended, and has succeeded.
  std::uint64_t wanted_ = 0;
  std::uint64_t begun_ = 0;
  std::uint64_t done_ = 0;
  std::uint64_t succeeded_ = 0;
  TimePoint doneAt_{};
  bool running_ = false;
  bool timerSet_ = false;
};

}  // namespace hads::detail
