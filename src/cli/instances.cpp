#include "cli/instances.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "cli/application.hpp"
#include "control/socket_folder.hpp"
#include "control/unix_socket.hpp"
#include "hads/error.hpp"

namespace hads::cli {

namespace control = detail::control;

namespace {

/// Splits lists, as HADS_CONTROL needs them. Only a comma before a scheme separates, because a
/// path may have commas too.
std::vector<std::string> placesOf(const ControlArguments& arguments) {
  std::vector<std::string> places;
  for (std::string_view rest : arguments.endpoints) {
    while (true) {
      const std::size_t comma = std::min(rest.find(",ipc://"), rest.find(",tcp://"));
      places.emplace_back(rest.substr(0, comma));
      if (comma == std::string_view::npos) break;
      rest.remove_prefix(comma + 1);
    }
  }
  return places;
}

bool standsForMany(const std::string& place) {
  std::error_code ignored;
  return control::holdsProcessId(place) || std::filesystem::is_directory(place, ignored);
}

void addOnce(std::vector<std::string>& endpoints, const std::string& endpoint) {
  if (std::ranges::find(endpoints, endpoint) == endpoints.end()) endpoints.push_back(endpoint);
}

void addSocketsOf(const std::string& place, FoundEndpoints& found) {
  const bool isPattern = control::holdsProcessId(place);
  for (const auto& path : isPattern ? control::socketsLike(place) : control::socketsIn(place)) {
    const std::string endpoint = "ipc://" + path;
    control::socketPath(endpoint);
    const int error = control::knock(path);
    if (error != ENOENT) addOnce(error == ECONNREFUSED ? found.stale : found.live, endpoint);
  }
}

}  // namespace

bool namesOneInstance(const ControlArguments& arguments) {
  const std::vector<std::string> places = placesOf(arguments);
  return places.size() == 1 && !standsForMany(places.front());
}

control::Target onlyTarget(const ControlArguments& arguments) {
  if (!namesOneInstance(arguments))
    throw UsageError{
        "this command talks to one instance; give --control one of the endpoints that `hads "
        "status` lists"};
  return arguments.targetAt(arguments.endpoints.front());
}

FoundEndpoints findEndpoints(const ControlArguments& arguments) {
  FoundEndpoints found;
  for (const std::string& place : placesOf(arguments)) {
    if (standsForMany(place)) {
      addSocketsOf(place, found);
    } else {
      control::socketPath(place);
      addOnce(found.live, place);
    }
  }
  if (found.live.empty())
    throw Error{"no application is listening in " + placesOf(arguments).front() +
                "; check that one is running, with hads.control set to a socket there"};
  return found;
}

void allowManyRequests() noexcept {
  rlimit descriptors{};
  if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0) return;
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
}

StatusPoller::StatusPoller(const ControlArguments& arguments) : arguments_{arguments} {
  allowManyRequests();
}

Survey StatusPoller::poll(Duration patience) {
  const auto isReady = [](const std::future<Instance>& answer) {
    return answer.wait_for(Duration{}) == std::future_status::ready;
  };
  const FoundEndpoints found = findEndpoints(arguments_);
  std::erase_if(polled_, [&](const auto& entry) {
    const std::future<Instance>& pending = entry.second.pending;
    return std::ranges::count(found.live, entry.first) == 0 &&
           (!pending.valid() || isReady(pending));
  });
  for (const std::string& endpoint : found.live) {
    Polled& polled = polled_[endpoint];
    if (polled.pending.valid() && isReady(polled.pending)) polled.last = polled.pending.get();
    if (!polled.pending.valid())
      polled.pending = std::async(std::launch::async, &StatusPoller::fetch, this, endpoint);
  }

  const detail::TimePoint deadline = detail::after(detail::Clock::now(), patience);
  Survey survey{.stale = found.stale};
  for (const std::string& endpoint : found.live) {
    Polled& polled = polled_[endpoint];
    // Even without a deadline, the request's own timeout ends the wait.
    if (!polled.last || polled.last->status) polled.pending.wait_until(deadline);
    if (isReady(polled.pending)) polled.last = polled.pending.get();
    survey.instances.push_back(polled.last.value_or(Instance{endpoint, {}, "no answer yet"}));
  }
  return survey;
}

Instance StatusPoller::fetch(const std::string& endpoint) const try {
  return {endpoint, fetchStatus(arguments_.targetAt(endpoint, stop_.get_token()))};
} catch (const ConfigError&) {
  throw;
} catch (const Error& error) {
  return {endpoint, {}, error.what()};
}

}  // namespace hads::cli
