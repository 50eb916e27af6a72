#include "cli/comparison.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "cli/status_view.hpp"

namespace hads::cli {
namespace {

bool isWorse(NodeState one, NodeState other) {
  using enum NodeState;
  constexpr std::array kBestFirst{up, starting, draining, suspect, down};
  return std::ranges::find(kBestFirst, one) > std::ranges::find(kBestFirst, other);
}

void mergeInto(NodeStatus& sum, const NodeStatus& node) {
  if (isWorse(node.state, sum.state)) {
    sum.state = node.state;
    sum.reason = node.reason;
  }
  if (sum.role == Role::automatic) sum.role = node.role;
  sum.lag = std::max(sum.lag, node.lag);
  if (sum.lag) sum.whyNoLag.clear();
  sum.latency = std::max(sum.latency, node.latency);
  if (sum.lastError.empty() || (node.lastErrorAge && node.lastErrorAge < sum.lastErrorAge)) {
    sum.lastError = node.lastError;
    sum.lastErrorAge = node.lastErrorAge;
  }
  if (sum.whyCommitsStall.empty()) sum.whyCommitsStall = node.whyCommitsStall;
  if (sum.whyNotReplicating.empty()) sum.whyNotReplicating = node.whyNotReplicating;
  PoolStats& pool = sum.pool;
  if (pool.connectProblem.empty()) pool.connectProblem = node.pool.connectProblem;
  pool.maxActive += node.pool.maxActive;
  pool.active += node.pool.active;
  pool.idle += node.pool.idle;
  pool.waiting += node.pool.waiting;
  pool.requests += node.pool.requests;
  pool.holders.insert(pool.holders.end(), node.pool.holders.begin(), node.pool.holders.end());
}

/// Collects what each instance says about each subject, in the order of first mention.
class Opinions {
 public:
  void add(const char* about, const std::string& name, std::string_view value,
           const std::string& endpoint) {
    const auto [place, isNew] = places_.try_emplace({about, name}, subjects_.size());
    if (isNew) subjects_.push_back({about, name});
    auto& views = subjects_[place->second].views;
    auto view = std::ranges::find(views, value, &Disagreement::View::value);
    if (view == views.end()) view = views.insert(view, {std::string{value}});
    view->endpoints.push_back(endpoint);
  }

  std::vector<Disagreement> thatDiffer() && {
    std::erase_if(subjects_, [](const Disagreement& subject) { return subject.views.size() < 2; });
    for (Disagreement& subject : subjects_) {
      std::ranges::sort(subject.views, {}, [](const Disagreement::View& view) {
        return std::pair{-std::ssize(view.endpoints), view.endpoints.front()};
      });
    }
    return std::move(subjects_);
  }

 private:
  std::map<std::pair<std::string, std::string>, std::size_t> places_;
  std::vector<Disagreement> subjects_;
};

void addViewOfNode(Opinions& opinions, const std::string& name, const Status& status,
                   const std::string& endpoint) {
  const auto node = std::ranges::find_if(
      status.nodes, [&name](const NodeStatus& each) { return each.listed && each.name == name; });
  const bool absent = node == status.nodes.end();
  opinions.add("state", name, absent ? "absent" : toString(node->state), endpoint);
  if (absent) return;
  if (node->role != Role::automatic) opinions.add("role", name, toString(node->role), endpoint);
  opinions.add("url", name, node->url, endpoint);
}

}  // namespace

Status combinedStatus(const std::vector<Instance>& instances) {
  std::map<std::pair<std::string, bool>, NodeStatus> nodes;
  for (const Instance& instance : instances) {
    if (!instance.status) continue;
    for (NodeStatus node : instance.status->nodes) {
      for (Holder& holder : node.pool.holders) holder.where += " in " + instance.endpoint;
      const auto [sum, isNew] = nodes.try_emplace({node.name, !node.listed}, node);
      if (!isNew) mergeInto(sum->second, node);
    }
  }
  Status status;
  for (auto& entry : nodes) status.nodes.push_back(std::move(entry.second));
  return status;
}

std::vector<Disagreement> disagreementsOf(const std::vector<Instance>& instances) {
  const Status all = combinedStatus(instances);
  Opinions opinions;
  for (const auto& [endpoint, status, error, answeredAt] : instances) {
    if (!status) continue;
    for (const ClusterStatus& cluster : clustersOf(*status))
      opinions.add("primary", cluster.name, cluster.primary, endpoint);
    for (const NodeStatus& node : all.nodes)
      if (node.listed) addViewOfNode(opinions, node.name, *status, endpoint);
  }
  return std::move(opinions).thatDiffer();
}

}  // namespace hads::cli
