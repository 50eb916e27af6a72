#include "cli/examination.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "base/ascii.hpp"
#include "platform/waiting.hpp"
#include "pool/pool_host.hpp"
#include "runtime/deadline_waiter.hpp"

namespace hads::cli {
namespace {

constexpr std::size_t kMostExaminedAtOnce = 16;
/// Enough to meet a second server behind a balancer that takes turns, and mostly behind others.
constexpr int kFurtherLogins = 3;

bool isNetworkSocket(int socket) {
  int domain = AF_UNIX;
  socklen_t size = sizeof domain;
  return getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain != AF_UNIX;
}

/// A status and a borrow's error have only the text of a refused login.
bool saysFull(std::string_view refusal) {
  const std::string text = detail::ascii::lower(refusal);
  const auto says = [&text](const char* words) { return detail::ascii::contains(text, words); };
  return says("too many clients") || says("too many connections") || says("connection slots") ||
         says("max_user_connections");
}

class Examiner {
 public:
  Examiner(HighAvailableDataSource& source, const Status& status, const std::string& commitTable,
           Duration limit)
      : source_{source}, status_{status}, commitTable_{commitTable}, limit_{limit} {}

  void examine(Examination& result) const {
    if (result.node.state != NodeState::up) {
      result.isFull = saysFull(result.node.reason);
      return;
    }
    try {
      Connection connection = source_.getConnection(
          {.target = result.node.name, .timeout = limit_, .consistency = Consistency::eventual});
      connection.setTimeout(limit_);
      askServer(connection, result);
      if (!result.reviewed) return;
      if (result.node.role == Role::primary) lookForCommitTable(connection, result);
      logInAgain(connection, result);
    } catch (const Error& error) {
      result.failure = error.what();
      result.isFull = saysFull(result.failure);
    }
  }

 private:
  detail::DeadlineWaiter newWaiter() const {
    return detail::DeadlineWaiter{detail::after(detail::Clock::now(), limit_)};
  }

  bool hasPeers(const NodeStatus& node) const {
    return std::ranges::count(status_.nodes, node.cluster, &NodeStatus::cluster) > 1;
  }

  void askServer(Connection& connection, Examination& result) const {
    const detail::Session::Guard guard = detail::guardOf(connection);
    DriverConnection& driver = guard.link().driver();
    detail::Inspection* const inspection = driver.inspection();
    if (inspection == nullptr) return;
    detail::DeadlineWaiter waiter = newWaiter();
    const Role role = result.node.role;
    result.dialect = detail::ConnectionAccess::sessionOf(connection).host().dialect;
    result.overNetwork = isNetworkSocket(driver.socket());
    result.server = driver.probe(waiter);
    result.review =
        inspection->review(result.server, role == Role::primary && hasPeers(result.node), waiter);
    result.reviewed = true;
    if (!result.server.syncGroup.empty()) return;
    if (role == Role::replica) {
      result.whyNotReplicating = inspection->whyNotReplicating(result.server, waiter);
    } else if (result.server.writable) {
      result.whyCommitsStall = watchCommits(*inspection);
    }
  }

  std::string watchCommits(detail::Inspection& inspection) const {
    const auto look = [&] {
      detail::DeadlineWaiter waiter = newWaiter();
      return inspection.commitWaits(waiter);
    };
    const detail::CommitWaits first = look();
    if (first.lacksReplicas || first.waiting == 0) return detail::whyCommitsStall(first, first);
    detail::sleepFor(std::chrono::seconds{1});
    return detail::whyCommitsStall(first, look());
  }

  void lookForCommitTable(Connection& connection, Examination& result) const {
    if (commitTable_.empty()) return;
    try {
      // The name has been checked to be an identifier.
      connection.query("SELECT id, confirmations FROM " + commitTable_ + " WHERE 1 = 0");
    } catch (const SqlError& error) {
      const bool missing = error.kind() == SqlErrorKind::undefinedTable;
      result.commitTableFault = missing ? "it does not exist" : error.what();
    }
  }

  void logInAgain(Connection& connection, Examination& result) const {
    // Every session of a data source has a pool for its host.
    const auto& host = dynamic_cast<const detail::PoolHost&>(
        detail::ConnectionAccess::sessionOf(connection).host());
    for (int i = 0; i < kFurtherLogins && !result.reachesSeveral; ++i) {
      detail::DeadlineWaiter waiter = newWaiter();
      try {
        result.reachesSeveral =
            host.connect(waiter)->probe(waiter).identity != result.server.identity;
      } catch (const ConnectError& error) {
        // The review has counted the connections.
        if (error.reason() == ConnectError::Reason::full) return;
        throw;
      }
    }
  }

  HighAvailableDataSource& source_;
  const Status& status_;
  const std::string& commitTable_;
  Duration limit_;
};

}  // namespace

std::vector<Examination> examine(HighAvailableDataSource& source, const Status& status,
                                 const std::string& commitTable, Duration limit) {
  std::vector<Examination> results;
  for (const NodeStatus& node : status.nodes)
    if (node.listed) results.push_back({node});
  const Examiner examiner{source, status, commitTable, limit};
  std::atomic<std::size_t> next{0};
  const auto work = [&] {
    for (std::size_t i = next++; i < results.size(); i = next++) examiner.examine(results[i]);
  };
  std::vector<std::future<void>> threads(std::min(results.size(), kMostExaminedAtOnce));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
  return results;
}

}  // namespace hads::cli
