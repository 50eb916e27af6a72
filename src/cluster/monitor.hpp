#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "cluster/link_watches.hpp"
#include "cluster/node_health.hpp"
#include "cluster/observation.hpp"
#include "cluster/replication_watch.hpp"
#include "runtime/runtime.hpp"

namespace hads::detail {

/// The node that a monitor watches. Called from any thread, under no lock.
class Monitored {
 public:
  /// As `Connector`'s functions of the same names.
  virtual std::unique_ptr<DriverConnection> connect(Waiter& waiter) = 0;
  virtual std::unique_ptr<DriverConnection> reconnect(Waiter& waiter) = 0;
  virtual bool hasConnections() const = 0;
  /// Its address now leads to another server.
  virtual void serverReplaced() = 0;
  /// The node answers, but one of the links of its pool seems to be lost.
  virtual void linkMayBeLost() = 0;
  /// After each probe and each change of verdict. Calls may overtake each other.
  virtual void observed(Observation observation) = 0;

 protected:
  ~Monitored() = default;
};

/// The shell around one `NodeHealth`: it runs the probes, on a connection of their own, and the
/// timers. It holds a thread only while a probe is running. Safe from any thread.
class Monitor : public std::enable_shared_from_this<Monitor> {
 public:
  Monitor(std::shared_ptr<Runtime> runtime, std::string name, const HealthConfig& config,
          Duration connectTimeout);

  void start(std::weak_ptr<Monitored> node);
  void stop() noexcept;

  void probeNow();
  void probeBy(TimePoint when);
  /// However often it is called, probes keep `NodeHealth::kDemandGap` apart.
  void probeSoon();
  /// Finds out, at most once a second, whether the address has moved to another server.
  void resolveAgain();
  void linkFailed(const std::string& cause);
  /// As `SessionHost::stillWaiting`.
  bool stillWaiting(TimePoint started, TimePoint now);
  void watchLink(const std::shared_ptr<LinkWatch>& watch);

  Verdict verdict() const;
  /// As `NodeHealth::silentSince`.
  TimePoint silentSince() const;
  /// Whether, from `when` on, a probe has failed or has found the server restarted.
  bool crashedSince(TimePoint when) const;
  ReplicationWatch::Faults replicationFaults() const { return replication_.faults(); }
  bool commitsWaitForNoReplica() const noexcept { return replication_.waitsForNoReplica(); }

 private:
  struct Link {
    std::unique_ptr<DriverConnection> connection;
    Reactor::Watch watch;
    TimePoint openedAt;
  };
  struct Answer;

  /// Applies an event to the health under the lock, then does what that calls for.
  template <class Event>
  void step(Event event, bool alwaysTell = false);
  void announce(NodeState before);
  void schedule(TimePoint now);
  void timerFired(TimePoint due);
  /// Whether a verdict is due on a probe that is waiting for a processor, not for the node.
  bool probeIsStarved() const;
  Observation observe();

  void probe();
  Answer ask(Monitored& node, Link& link, std::optional<Duration> latency);
  bool poolerAnswers();
  /// Gives the time of the next look.
  TimePoint lookAtLinks(Monitored& node, Link& link, Duration latency);
  Link watched(std::unique_ptr<DriverConnection> connection);
  void record(Answer& answer, TimePoint now);
  void openSpare();

  const std::shared_ptr<Runtime> runtime_;
  const std::string name_;
  const HealthConfig config_;
  /// How long one probe, with its connect, may take.
  const Duration probeLimit_;
  std::stop_source stopping_;
  std::weak_ptr<Monitored> node_;
  LinkWatches watches_;
  ReplicationWatch replication_{runtime_, name_};
  /// These two belong to the running probe. The check outlives the link that gave it.
  std::function<void(Waiter&)> poolerCheck_;
  std::atomic<ThreadNumber> probeThread_{0};

  mutable std::mutex mutex_;
  NodeHealth health_;
  /// Holds what the server said; the rest is filled in by `observe`.
  Observation seen_;
  /// Empty while a probe has it. A spare takes its place at the next probe.
  Link link_;
  Link spare_;
  bool probeQueued_ = false;
  bool openingSpare_ = false;
  TimePoint spareTriedAt_ = TimePoint::min();
  TimePoint timerAt_ = kNever;
  /// When another server answered in place of a silent one, on which calls may still be stuck.
  TimePoint abandonedAt_ = TimePoint::min();
  TimePoint crashedAt_ = TimePoint::min();
};

}  // namespace hads::detail
