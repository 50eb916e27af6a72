#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/findings.hpp"
#include "cli/json.hpp"
#include "cli/statement.hpp"
#include "cli/status_view.hpp"
#include "control/control_channel.hpp"

namespace hads::cli {
namespace {

std::string findingsText(const std::vector<SharedFinding>& findings) {
  std::string text;
  for (const auto& [finding, nodes] : findings) {
    const std::string where =
        fmt::format("{}{}", fmt::join(nodes, ", "), nodes.empty() ? "" : ": ");
    text += fmt::format("{} {}{}\n  {}\n", styled("warning:", Style::warning),
                        styled(where, Style::bold), paragraph(finding.problem),
                        paragraph(finding.advice));
  }
  return text.empty() ? text : '\n' + text;
}

void printCheck(Status status, std::size_t up, const std::vector<SharedFinding>& findings) {
  const std::string summary = up > 0 ? summaryText(status, false) : "\n";
  Table table{nodeHeadings(status, {{"URL"}})};
  for (NodeStatus& node : status.nodes) {
    table.add(nodeCells(status, node, {{node.url, Style::dim}}));
    // The findings have these, with advice.
    node.whyCommitsStall.clear();
    node.whyNotReplicating.clear();
  }
  const std::size_t all = status.nodes.size();
  const std::string warnings = findings.empty() ? "" : ", " + counted(findings.size(), "warning");
  const Style style = findings.empty() ? Style::good : Style::warning;
  print(table.text() + reasonsText(status) + findingsText(findings) + summary +
        styled(fmt::format("{} of {} up{}.", up, counted(all, "node"), warnings),
               up == all ? style : Style::bad) +
        '\n');
}

Json checkJson(const Status& status, const std::vector<Event>& notices,
               const std::vector<SharedFinding>& findings) {
  std::vector<Json> messages;
  messages.reserve(notices.size());
  for (const Event& notice : notices) messages.emplace_back(notice.message);
  std::vector<Json> found;
  found.reserve(findings.size());
  for (const auto& [finding, nodes] : findings) {
    found.push_back(Json::object({{"topic", finding.topic},
                                  {"nodes", Json::array({nodes.begin(), nodes.end()})},
                                  {"problem", finding.problem},
                                  {"advice", finding.advice}}));
  }
  return Json::parse(detail::control::encode(status))
      .with("warnings", Json::array(messages))
      .with("findings", Json::array(found));
}

/// A data source that has only just started has not noticed these faults itself.
void addFaults(Status& status, const std::vector<Examination>& examinations) {
  for (NodeStatus& node : status.nodes) {
    for (const Examination& examined : examinations) {
      if (examined.node.name != node.name || !examined.reviewed) continue;
      node.whyCommitsStall = examined.whyCommitsStall;
      node.whyNotReplicating = examined.whyNotReplicating;
    }
  }
}

}  // namespace

int runCheck(const DatabaseArguments& arguments) {
  Config config = readConfig(arguments);
  if (!config.control.endpoint.empty()) detail::checkControlConfig(config.control);
  const Duration limit =
      arguments.timeout.value_or(config.health.downAfter + std::chrono::seconds{1});
  const Demands demands{config.commitTable, arguments.processes};
  HighAvailableDataSource source{forVisit(std::move(config))};
  source.awaitProbes(limit);

  Status status = source.status();
  const std::vector<Event> notices = showNotices(source, Severity::info);
  const std::vector<Examination> examinations = examine(source, status, demands.commitTable, limit);
  const std::vector<SharedFinding> findings = findingsOf(examinations, demands);
  addFaults(status, examinations);
  const auto up =
      static_cast<std::size_t>(std::ranges::count(status.nodes, NodeState::up, &NodeStatus::state));
  if (arguments.json) {
    print(checkJson(status, notices, findings).line());
  } else if (!status.nodes.empty()) {
    printCheck(status, up, findings);
  }

  if (status.nodes.empty()) {
    complain("error", Style::bad,
             fmt::format("no node was listed within {}; check the source of the nodes, or give a "
                         "longer --timeout",
                         detail::describe(limit)));
    return kFailed;
  }
  if (std::ranges::count(notices, Severity::error, &Event::severity) > 0) return kBadUsage;
  if (arguments.requirePrimary && complainOfMissingPrimaries(status, {})) return kFailed;
  const bool warned =
      !findings.empty() || std::ranges::count(notices, Severity::warning, &Event::severity) > 0;
  return up == status.nodes.size() && !(arguments.strict && warned) ? kSucceeded : kFailed;
}

}  // namespace hads::cli
