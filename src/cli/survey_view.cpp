#include "cli/survey_view.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/comparison.hpp"
#include "cli/json.hpp"
#include "cli/status_view.hpp"

namespace hads::cli {
namespace {

constexpr std::size_t kEndpointsShown = 3;

Cell writersCell(const Status& status) {
  Cell cell;
  for (const ClusterStatus& cluster : clustersOf(status)) {
    if (!cell.text.empty()) cell.text += "; ";
    if (!cluster.name.empty()) cell.text += cluster.name + ": ";
    cell.text += cluster.primary.empty() ? "none" : cluster.primary;
    if (cluster.primary.empty()) cell.style = Style::warning;
  }
  return cell;
}

std::vector<Cell> instanceCells(const Instance& instance) {
  if (!instance.status) return {{instance.endpoint}, {"-", Style::bad}, {"-", Style::bad}};
  const Status& status = *instance.status;
  PoolStats pools;
  for (const NodeStatus& node : status.nodes) {
    pools.active += node.pool.active;
    pools.maxActive += node.pool.maxActive;
    pools.waiting += node.pool.waiting;
  }
  const auto up = std::ranges::count(status.nodes, NodeState::up, &NodeStatus::state);
  return {{instance.endpoint},
          {fmt::format("{}/{}", up, status.nodes.size()),
           up > 0 && up == std::ssize(status.nodes) ? Style::good : Style::warning},
          writersCell(status),
          usageCell(pools),
          {std::to_string(pools.waiting)},
          {std::to_string(status.failovers)},
          {std::to_string(status.unavailable)}};
}

std::string instancesText(const Survey& survey) {
  Table table{{{"INSTANCE"},
               {"UP", true},
               {"WRITES GO TO"},
               {"IN USE", true},
               {"WAITING", true},
               {"FAILOVERS", true},
               {"UNSERVED", true}}};
  std::string notes;
  for (const Instance& instance : survey.instances) {
    table.add(instanceCells(instance));
    if (!instance.status)
      notes += styled(namingEndpoint(instance.endpoint, instance.error), Style::bad) + '\n';
  }
  if (!survey.stale.empty()) notes += styled(staleNote(survey.stale.size()), Style::dim) + '\n';
  return table.text() + (notes.empty() ? notes : '\n' + notes);
}

std::string viewLine(const Disagreement::View& view) {
  std::string where;
  const std::size_t shown = std::min(view.endpoints.size(), kEndpointsShown);
  for (std::size_t i = 0; i < shown; ++i) where.append(i > 0 ? ", " : "").append(view.endpoints[i]);
  if (view.endpoints.size() > shown)
    where += fmt::format(" and {} more", view.endpoints.size() - shown);
  return fmt::format("  {} in {}\n", styled(view.value.empty() ? "none" : view.value, Style::bold),
                     styled(where));
}

std::string disagreementsText(const std::vector<Instance>& instances) {
  std::string text;
  for (const auto& [about, name, views] : disagreementsOf(instances)) {
    const std::string subject = name.empty() ? about : fmt::format("{} of {}", about, name);
    text +=
        styled(fmt::format("The instances disagree on the {}:", subject), Style::warning) + '\n';
    for (const Disagreement::View& view : views) text += viewLine(view);
  }
  if (!text.empty()) return text;
  const auto answered = std::ranges::count_if(
      instances, [](const Instance& instance) { return instance.status.has_value(); });
  return answered < 2 ? "" : fmt::format("The {} instances that answered agree.\n", answered);
}

/// Empty text is null, as in a status.
Json textOrNull(const std::string& text) { return text.empty() ? Json{} : Json{text}; }

Json textsJson(const std::vector<std::string>& texts) {
  return Json::array(std::vector<Json>(texts.begin(), texts.end()));
}

Json disagreementJson(const Disagreement& disagreement) {
  std::vector<Json> views;
  views.reserve(disagreement.views.size());
  for (const auto& [value, endpoints] : disagreement.views)
    views.push_back(
        Json::object({{"value", textOrNull(value)}, {"endpoints", textsJson(endpoints)}}));
  return Json::object({{"about", disagreement.about},
                       {"name", textOrNull(disagreement.name)},
                       {"views", Json::array(views)}});
}

}  // namespace

std::string surveyText(const Survey& survey, const std::string& nodes) {
  const std::string disagreements = disagreementsText(survey.instances);
  return instancesText(survey) + '\n' + nodes + (disagreements.empty() ? "" : "\n") + disagreements;
}

std::string surveyJson(const Survey& survey) {
  std::vector<Json> instances;
  instances.reserve(survey.instances.size());
  for (const auto& [endpoint, status, error, answeredAt] : survey.instances) {
    instances.push_back(
        Json::object({{"endpoint", endpoint},
                      {"status", status ? Json::parse(detail::control::encode(*status)) : Json{}},
                      {"error", textOrNull(error)}}));
  }
  std::vector<Json> disagreements;
  for (const Disagreement& disagreement : disagreementsOf(survey.instances))
    disagreements.push_back(disagreementJson(disagreement));
  return Json::object({{"instances", Json::array(instances)},
                       {"stale", textsJson(survey.stale)},
                       {"disagreements", Json::array(disagreements)}})
      .line();
}

}  // namespace hads::cli
