#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/clock.hpp"
#include "runtime/reactor.hpp"

namespace hads::detail {

/// Runs jobs that may block. A few threads serve any number of quick jobs. More are added while
/// jobs are blocked, so that a hung node delays no other, and they end when they have nothing to
/// do. A job that is only short of processor time adds none, since more threads would not help it.
class Workers : public std::enable_shared_from_this<Workers> {
 public:
  using Job = std::function<void()>;

  /// `reactor` must outlive `stop`. `report` hears of exceptions and of a lack of threads.
  Workers(Reactor& reactor, std::function<void(std::string)> report);

  /// Starts the threads that always stay. Throws `Error` if it cannot.
  void start();
  /// False after `stop`.
  bool post(Job job);
  /// Lets queued jobs finish, for a bounded time. The reactor must have been stopped.
  void stop() noexcept;

 private:
  struct Worker {
    std::thread thread;
    std::condition_variable wake;
    pid_t id = 0;
    /// These two describe the present job: when it began, and how often in a row it was asleep.
    TimePoint busySince = kNever;
    int timesAsleep = 0;
    bool idle = false;
    bool ended = false;
  };

  void run(Worker& self);
  /// False if the worker should end.
  bool awaitJob(Worker& self, std::unique_lock<std::mutex>& lock);
  void superviseAt(TimePoint when);
  void supervise();
  /// Finds out which of the jobs that have run for a while are asleep. It releases the lock.
  void lookAtBusyWorkers(std::unique_lock<std::mutex>& lock);
  /// How many threads to add.
  std::size_t shortage() const;
  void addWorker();
  /// Reports a lack of threads instead of throwing.
  void addWorkers(std::size_t wanted);

  Reactor& reactor_;
  std::function<void(std::string)> report_;

  std::mutex mutex_;
  std::condition_variable workerEnded_;
  std::deque<Job> jobs_;
  /// Only `start`, the reactor's thread and `stop` change this list, one after another.
  std::list<Worker> workers_;
  /// The last to go idle is the first to be woken, so that spare threads time out.
  std::vector<Worker*> idle_;
  std::size_t running_ = 0;
  bool supervised_ = false;
  bool stopped_ = false;
};

}  // namespace hads::detail
