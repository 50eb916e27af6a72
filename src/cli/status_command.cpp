#include <algorithm>

#include "cli/application.hpp"
#include "cli/comparison.hpp"
#include "cli/status_view.hpp"
#include "cli/survey_view.hpp"

namespace hads::cli {
namespace {

std::string nodesText(const Status& status) {
  Table table{nodeHeadings(
      status, {{"IN USE", true}, {"IDLE", true}, {"WAITING", true}, {"BORROWS", true}})};
  for (const NodeStatus& node : status.nodes)
    table.add(nodeCells(status, node,
                        {usageCell(node.pool),
                         {std::to_string(node.pool.idle)},
                         {std::to_string(node.pool.waiting)},
                         {std::to_string(node.pool.requests)}}));
  return table.text() + reasonsText(status) + holdersText(status);
}

/// `endpoint` is empty if there is only one instance.
bool passes(const Status& status, const ControlArguments& arguments, const std::string& endpoint) {
  if (arguments.requirePrimary && complainOfMissingPrimaries(status, endpoint)) return false;
  return !status.nodes.empty() &&
         std::ranges::count(status.nodes, NodeState::down, &NodeStatus::state) == 0;
}

int runStatusOfMany(const ControlArguments& arguments) {
  const Survey survey = StatusPoller{arguments}.poll();
  print(arguments.json ? surveyJson(survey)
                       : surveyText(survey, nodesText(combinedStatus(survey.instances))));
  int exitCode = kSucceeded;
  for (const Instance& instance : survey.instances)
    if (!instance.status || !passes(*instance.status, arguments, instance.endpoint))
      exitCode = kFailed;
  return exitCode;
}

}  // namespace

int runStatus(const ControlArguments& arguments) {
  if (!namesOneInstance(arguments)) return runStatusOfMany(arguments);
  const Status status = fetchStatus(onlyTarget(arguments));
  print(arguments.json ? detail::control::encode(status) + '\n'
                       : nodesText(status) + summaryText(status, true));
  return passes(status, arguments, {}) ? kSucceeded : kFailed;
}

}  // namespace hads::cli
