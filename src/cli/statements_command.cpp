#include <algorithm>
#include <functional>
#include <future>
#include <map>

#include "cli/application.hpp"
#include "cli/instances.hpp"
#include "cli/json.hpp"
#include "cli/statements_view.hpp"
#include "cli/status_view.hpp"
#include "hads/error.hpp"
#include "platform/waiting.hpp"

namespace hads::cli {
namespace {

using detail::control::Activity;
using detail::control::StatementStats;

constexpr std::chrono::milliseconds kLookPause{40};
/// An application gives its servers two seconds. Other clients may start further looks meanwhile.
constexpr std::chrono::seconds kLongestLook{10};

Activity fetchActivity(const detail::control::Target& target) {
  const detail::TimePoint deadline =
      detail::after(detail::Clock::now() + kLongestLook, target.timeout);
  detail::control::Request request{detail::control::Command::statements};
  while (true) {
    Activity activity = askApplication(target, request).activity.value_or(Activity{});
    if (!activity.pending) return activity;
    if (detail::Clock::now() >= deadline)
      throw Error{target.endpoint + " has not finished asking its servers; try again"};
    request.look = activity.look;
    detail::sleepFor(kLookPause);
  }
}

struct InstanceActivity {
  std::string endpoint;
  /// Without it, `error` says why.
  std::optional<Activity> activity{};
  std::string error{};
};

std::vector<InstanceActivity> fetchFromAll(const ControlArguments& arguments,
                                           const std::vector<std::string>& endpoints) {
  allowManyRequests();
  const auto fetch = [&arguments](const std::string& endpoint) -> InstanceActivity {
    try {
      return {endpoint, fetchActivity(arguments.targetAt(endpoint))};
    } catch (const ConfigError&) {
      throw;
    } catch (const Error& error) {
      return {endpoint, {}, error.what()};
    }
  };
  std::vector<std::future<InstanceActivity>> answers;
  answers.reserve(endpoints.size());
  for (const std::string& endpoint : endpoints)
    answers.push_back(std::async(std::launch::async, fetch, endpoint));
  std::vector<InstanceActivity> instances;
  instances.reserve(answers.size());
  for (auto& answer : answers) instances.push_back(answer.get());
  return instances;
}

/// Sums each statement over the instances, and names the instance of each running call.
Activity combinedActivity(const std::vector<InstanceActivity>& instances) {
  Activity all;
  std::map<std::pair<std::string, std::string>, StatementStats> sums;
  for (const auto& [endpoint, activity, error] : instances) {
    if (!activity) continue;
    for (const StatementStats& stats : activity->statements) {
      const auto [sum, isNew] = sums.try_emplace({stats.node, stats.sql}, stats);
      if (!isNew) add(sum->second, stats);
    }
    for (detail::control::RunningCall call : activity->running) {
      call.where += " in " + endpoint;
      all.running.push_back(std::move(call));
    }
    for (const detail::control::NodeNote& note : activity->notes)
      if (std::ranges::count(all.notes, note) == 0) all.notes.push_back(note);
  }
  for (auto& entry : sums) all.statements.push_back(std::move(entry.second));
  std::ranges::sort(all.statements, std::greater{}, &StatementStats::total);
  std::ranges::sort(all.running, std::greater{}, &detail::control::RunningCall::age);
  return all;
}

std::string activityText(const Activity& activity, std::size_t limit) {
  return runningText(activity.running, limit) + notesText(activity.notes) + '\n' +
         statementsText(activity.statements, limit);
}

Json activityJson(const Activity& activity) {
  return Json::parse(detail::control::encode(activity));
}

Json instancesJson(const std::vector<InstanceActivity>& instances,
                   const std::vector<std::string>& stale) {
  std::vector<Json> entries;
  entries.reserve(instances.size());
  for (const auto& [endpoint, activity, error] : instances) {
    entries.push_back(Json::object({{"endpoint", endpoint},
                                    {"activity", activity ? activityJson(*activity) : Json{}},
                                    {"error", activity ? Json{} : Json{error}}}));
  }
  return Json::object(
      {{"instances", Json::array(entries)}, {"stale", Json::array({stale.begin(), stale.end()})}});
}

int runStatementsOfMany(const ControlArguments& arguments) {
  const FoundEndpoints found = findEndpoints(arguments);
  const std::vector<InstanceActivity> instances = fetchFromAll(arguments, found.live);
  print(arguments.json ? instancesJson(instances, found.stale).line()
                       : activityText(combinedActivity(instances), arguments.limit));
  if (!arguments.json && !found.stale.empty())
    print(styled(staleNote(found.stale.size()), Style::dim) + '\n');
  int exitCode = kSucceeded;
  for (const auto& [endpoint, activity, error] : instances) {
    if (activity) continue;
    complain("error", Style::bad, namingEndpoint(endpoint, error));
    exitCode = kFailed;
  }
  return exitCode;
}

}  // namespace

int runStatements(const ControlArguments& arguments) {
  if (!namesOneInstance(arguments)) return runStatementsOfMany(arguments);
  const Activity activity = fetchActivity(onlyTarget(arguments));
  print(arguments.json ? detail::control::encode(activity) + '\n'
                       : activityText(activity, arguments.limit));
  return kSucceeded;
}

}  // namespace hads::cli
