#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "simulation/history.hpp"

namespace hads::test::sim {

/// Judges each call by what hads promises its caller about time, errors and other calls' state.
class Checker {
 public:
  using CallId = int;

  struct Terms {
    /// How the call is made, for the history.
    std::string way;
    nanoseconds timeout{};
    /// It is a read that any node can serve, and each part of which can be hedged.
    bool mustBeQuick = false;
    /// It must see the writes before it, which only the primary may be known to have.
    bool needsWrites = false;
  };

  /// What a pair of faults allows.
  struct Round {
    std::string name{};
    /// Parts of the errors that they may cause.
    std::vector<std::string> errors{};
    /// The longest that a read may take. Nothing unless some replica stays sound.
    std::optional<nanoseconds> longestRead{};
    /// A primary may go without answering.
    bool harmsPrimary = false;
  };

  explicit Checker(History& history) : history_{history} {}

  void beginRound(Round round);
  const Round& round() const { return present_; }
  bool primaryMayBeAway() const { return present_.harmsPrimary || last_.harmsPrimary; }
  void report(const std::string& problem) { history_.report(problem + ", in " + present_.name); }

  CallId begin(Terms terms);
  void stopped(CallId call);
  /// One of its queries has left the client.
  void sent(CallId call);
  /// One of its queries has found that tenant, where it should have found its own or none.
  void sawTenant(CallId call, CallId tenant, bool setItself);
  /// `error` is empty on success. False if neither the faults nor its own limits explain that.
  bool end(CallId call, const std::string& error);
  /// Reports the calls that have not ended.
  void finish();

 private:
  struct Call {
    Terms terms;
    TimePoint started;
    /// By its timeout or a stop request.
    TimePoint deadline;
    int round = 0;
    bool gotAnswer = false;
  };

  void checkTime(CallId id, const Call& call);

  History& history_;
  /// A call that began at the end of the last round can still fail because of that.
  Round last_;
  Round present_{"the start"};
  int rounds_ = 0;
  std::map<CallId, Call> running_;
  /// By `CallId`, of every call.
  std::vector<TimePoint> timeouts_{TimePoint::max()};
};

}  // namespace hads::test::sim
