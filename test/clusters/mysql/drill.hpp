#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "chaos/bank.hpp"
#include "clusters/mysql/sync_group.hpp"

namespace hads::test {

/// The file docs/recipes/NAME.properties, with the group's addresses and credentials in place of
/// its own, and without the log.
Config recipeFor(const SyncGroup& group, const std::string& name);

/// The member that takes a data source's writes, once there is one.
int writerOf(const HighAvailableDataSource& db);

/// Waits until a member is out of use for a reason that has `part` in it.
[[nodiscard]] bool isSetAside(HighAvailableDataSource& db, int member, std::string_view part);

/// Transfers, audits and token reads through some data sources, while members fail and return.
class Drill {
 public:
  enum class Fault { kill, cutOff, stop };

  Drill(SyncGroup& group, const std::vector<Config>& configs);

  HighAvailableDataSource& db() { return sources_.front(); }
  /// Takes a member away, and requires that the work goes on without it.
  void strike(Fault fault, int member);
  /// Brings it back, and requires that it serves again.
  void heal(int member);
  /// Ends the load, and checks that no call failed and that every member holds what it should.
  void finish();

 private:
  /// `way`: with a token, with `latest` through another data source, or with no option.
  void readOwnWrite(HighAvailableDataSource& db, int row, int way);
  /// The time between two writes of one thread.
  void pause() const;
  void requireProgress();

  SyncGroup& group_;
  std::atomic<bool> rejoining_{false};
  std::list<HighAvailableDataSource> sources_;
  Bank bank_;
  std::list<Readers> auditors_;
  std::mutex mutex_;
  std::string problems_;
  std::atomic<int> tokenReads_{0};
  std::vector<std::jthread> tokenReaders_;
};

}  // namespace hads::test
