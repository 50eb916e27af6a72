// `drain` and `resume`, in one instance or in many at once.

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "cli/application.hpp"
#include "cli/instances.hpp"
#include "cli/json.hpp"
#include "cli/status_view.hpp"
#include "cli/terminal.hpp"
#include "hads/error.hpp"
#include "runtime/sleeper.hpp"

namespace hads::cli {

namespace control = detail::control;

namespace {

constexpr std::chrono::milliseconds kDrainPollInterval{200};

/// What is left of `status` for one node: two entries while it is being replaced.
Status onlyNode(Status status, const std::string& name) {
  std::erase_if(status.nodes, [&name](const NodeStatus& node) { return node.name != name; });
  return status;
}

std::uint64_t connectionsInUse(const Status& status) {
  std::uint64_t count = 0;
  for (const NodeStatus& node : status.nodes) count += static_cast<std::uint64_t>(node.pool.active);
  return count;
}

/// Drains or resumes the node in one instance, and prints what happens.
class Steering {
 public:
  /// As `oneOfMany`, it names its endpoint in each line.
  Steering(const ControlArguments& arguments, control::Target target, bool oneOfMany)
      : arguments_{arguments}, target_{std::move(target)}, oneOfMany_{oneOfMany} {}

  std::ptrdiff_t countPrimaries() const {
    return std::ranges::count_if(
        clustersOf(fetchStatus(target_)),
        [](const ClusterStatus& cluster) { return !cluster.primary.empty(); });
  }

  /// `sleep` returns true if the wait is to end.
  void drain(std::ptrdiff_t primariesBefore, const std::function<bool(Duration)>& sleep) const {
    const std::string name = send(control::Command::drain);
    if (countPrimaries() < primariesBefore)
      complain("warning", Style::warning,
               prefix() + name +
                   " took the writes; they wait until you resume it or promote another node");
    const auto deadline = detail::after(detail::Clock::now(), arguments_.waitLimit);
    const auto serves = [](const NodeStatus& node) { return node.state != NodeState::draining; };

    std::optional<std::uint64_t> shown;
    while (true) {
      const Status status = onlyNode(fetchStatus(target_), name);
      if (std::ranges::any_of(status.nodes, serves))
        throw Error{name + " is back in service: it was resumed, or the application restarted"};
      const std::uint64_t inUse = connectionsInUse(status);
      if (std::exchange(shown, inUse) != inUse) reportDrain(name, inUse);
      if (inUse == 0 || !arguments_.wait) return;
      if (detail::Clock::now() >= deadline || sleep(kDrainPollInterval))
        throw Error{fmt::format(
            "stopped waiting; {} goes on draining, with {} in use\n`hads status` shows who holds "
            "connections, and `hads resume` puts the node back.",
            name, counted(inUse, "connection"))};
    }
  }

  void resume() const {
    const std::string name = send(control::Command::resume);
    const Status status = onlyNode(fetchStatus(target_), name);
    const auto listed = std::ranges::find(status.nodes, true, &NodeStatus::listed);
    const Cell state = listed == status.nodes.end() ? Cell{"removed"} : stateCell(listed->state);
    report(Json::object({{"node", name}, {"state", state.text}}),
           fmt::format("{} is resumed; it is {}.", styled(name, Style::bold),
                       styled(state.text, state.style)));
  }

  void reportFailure(const std::string& message) const {
    complain("error", Style::bad, namingEndpoint(target_.endpoint, message));
    if (arguments_.json) report(Json::object({{"error", message}}), {});
  }

 private:
  /// Returns the node's full name.
  std::string send(control::Command command) const {
    return askApplication(target_, {command, 0, arguments_.node, arguments_.force})
        .node.value_or(arguments_.node);
  }

  void reportDrain(const std::string& name, std::uint64_t inUse) const {
    const std::string state =
        inUse == 0 ? "drained: no connection is in use. `hads resume` puts it back."
                   : fmt::format("draining: {} still in use.", counted(inUse, "connection"));
    report(Json::object({{"node", name}, {"state", "draining"}, {"active", inUse}}),
           fmt::format("{} is {}", styled(name, Style::bold), state));
  }

  void report(const Json& json, const std::string& text) const {
    if (arguments_.json)
      print((oneOfMany_ ? json.with("endpoint", target_.endpoint) : json).line());
    else
      print(styled(prefix()) + text + '\n');
  }

  std::string prefix() const { return oneOfMany_ ? target_.endpoint + ": " : ""; }

  const ControlArguments& arguments_;
  control::Target target_;
  bool oneOfMany_;
};

using SteeringAction = std::function<void(const Steering&, const std::stop_token&)>;

/// Returns the exit code that the command would have for this instance alone.
int steerOneOfMany(const Steering& steering, const SteeringAction& action,
                   const std::stop_token& stop) try {
  action(steering, stop);
  return kSucceeded;
} catch (const Error& error) {
  steering.reportFailure(error.what());
  const bool misused = dynamic_cast<const UsageError*>(&error) != nullptr ||
                       dynamic_cast<const ConfigError*>(&error) != nullptr;
  return misused ? kBadUsage : kFailed;
}

/// Runs the action for each instance on a thread of its own, so that one that hangs delays no
/// other.
int steerMany(const ControlArguments& arguments, const SteeringAction& action) {
  constexpr std::chrono::milliseconds kSlice{20};
  const FoundEndpoints found = findEndpoints(arguments);
  if (!found.stale.empty()) complain("note", Style::dim, staleNote(found.stale.size()));
  allowManyRequests();
  const Interrupt interrupt;
  std::stop_source stop;
  std::vector<std::future<int>> outcomes;
  outcomes.reserve(found.live.size());
  for (const std::string& endpoint : found.live) {
    outcomes.push_back(
        std::async(std::launch::async, steerOneOfMany,
                   Steering{arguments, arguments.targetAt(endpoint, stop.get_token()), true},
                   action, stop.get_token()));
  }

  std::size_t succeeded = 0;
  bool allMisused = true;
  for (std::future<int>& outcome : outcomes) {
    while (outcome.wait_for(kSlice) != std::future_status::ready)
      if (interrupt.comesWithin({})) stop.request_stop();
    const int exitCode = outcome.get();
    if (exitCode == kSucceeded) ++succeeded;
    allMisused = allMisused && exitCode == kBadUsage;
  }
  const bool all = succeeded == outcomes.size();
  if (!arguments.json)
    print(styled(fmt::format("Done in {} of {}.", succeeded, counted(outcomes.size(), "instance")),
                 all ? Style::good : Style::bad) +
          '\n');
  if (all) return kSucceeded;
  return allMisused ? kBadUsage : kFailed;
}

}  // namespace

int runDrain(const ControlArguments& arguments) {
  if (!namesOneInstance(arguments)) {
    return steerMany(arguments, [](const Steering& steering, const std::stop_token& stop) {
      steering.drain(steering.countPrimaries(), [&stop](Duration wait) {
        detail::Sleeper{stop}.sleepUntil(detail::Clock::now() + wait);
        return stop.stop_requested();
      });
    });
  }
  const Steering steering{arguments, onlyTarget(arguments), false};
  const std::ptrdiff_t primaries = steering.countPrimaries();
  const Interrupt interrupt;
  steering.drain(primaries, [&interrupt](Duration wait) { return interrupt.comesWithin(wait); });
  return kSucceeded;
}

int runResume(const ControlArguments& arguments) {
  if (!namesOneInstance(arguments))
    return steerMany(arguments,
                     [](const Steering& steering, const std::stop_token&) { steering.resume(); });
  Steering{arguments, onlyTarget(arguments), false}.resume();
  return kSucceeded;
}

}  // namespace hads::cli
