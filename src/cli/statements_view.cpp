#include "cli/statements_view.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "cli/output.hpp"

namespace hads::cli {
namespace {

using detail::control::Blocker;
using detail::control::RunningCall;
using detail::control::StatementStats;

constexpr std::size_t kLongestSqlShown = 300;

std::string sqlShown(std::string_view sql) {
  if (sql.size() <= kLongestSqlShown) return std::string{sql};
  // A space is no part of a longer character.
  return std::string{sql.substr(0, std::min(sql.rfind(' ', kLongestSqlShown), kLongestSqlShown))} +
         " ...";
}

std::string leftOutLine(std::size_t all, std::size_t limit) {
  if (all <= limit) return {};
  return styled(fmt::format("{} more; --limit shows them.", all - limit), Style::dim) + '\n';
}

std::string headlineOf(const RunningCall& call) {
  if (call.phase == "committing") return "COMMIT, after " + sqlShown(call.sql);
  if (call.phase == "paused") return "held by the application, after " + sqlShown(call.sql);
  return sqlShown(call.sql);
}

std::string blockerLine(const Blocker& blocker, const RunningCall& call) {
  std::string text = blocker.blocks == call.session
                         ? std::string{"blocked by"}
                         : fmt::format("session {} is blocked by", blocker.blocks);
  text += fmt::format(" session {}", blocker.session);
  if (!blocker.owner.empty()) text += fmt::format(" ({})", blocker.owner);
  text += ", which " + blocker.activity;
  if (!blocker.where.empty()) text += "; this application holds it at " + blocker.where;
  return text;
}

bool areAlikeCalls(const RunningCall& one, const RunningCall& other) {
  return one.sql == other.sql && one.node == other.node && one.where == other.where &&
         one.phase == other.phase && one.whyHere == other.whyHere &&
         one.activity == other.activity &&
         std::ranges::equal(one.blockers, other.blockers, {}, &Blocker::session, &Blocker::session);
}

/// The oldest of the calls that are alike.
struct AlikeCalls {
  const RunningCall* oldest;
  std::size_t count = 0;
};

std::vector<AlikeCalls> gatherAlike(const std::vector<RunningCall>& calls) {
  std::vector<AlikeCalls> kinds;
  for (const RunningCall& call : calls) {
    auto kind = std::ranges::find_if(
        kinds, [&call](const AlikeCalls& known) { return areAlikeCalls(*known.oldest, call); });
    if (kind == kinds.end()) kind = kinds.insert(kind, {&call});
    ++kind->count;
  }
  return kinds;
}

void addRows(Table& table, const AlikeCalls& alike) {
  const RunningCall& call = *alike.oldest;
  const auto addDetail = [&table](std::string text, Style style) {
    table.add({{}, {}, {}, {}, {std::move(text), style}});
  };
  table.add({{detail::describe(call.age)},
             {std::to_string(alike.count)},
             {call.node},
             {call.whyHere},
             {headlineOf(call)}});
  if (!call.where.empty()) addDetail("at " + call.where, Style::dim);
  if (!call.activity.empty()) {
    const std::string number = call.session ? fmt::format(" {}", *call.session) : "";
    addDetail(fmt::format("its session{} {}", number, call.activity), Style::warning);
  }
  for (const Blocker& blocker : call.blockers) addDetail(blockerLine(blocker, call), Style::bad);
}

}  // namespace

std::string runningText(const std::vector<RunningCall>& calls, std::size_t limit) {
  if (calls.empty()) return "No call is running.\n";
  const std::vector<AlikeCalls> kinds = gatherAlike(calls);
  Table table{{{"AGE", true}, {"CALLS", true}, {"NODE"}, {"WHY THERE"}, {"RUNNING NOW"}}};
  for (const AlikeCalls& alike : std::span{kinds}.first(std::min(kinds.size(), limit)))
    addRows(table, alike);
  return table.text() + leftOutLine(kinds.size(), limit);
}

std::string notesText(const std::vector<detail::control::NodeNote>& notes) {
  std::string text;
  for (const auto& [node, message] : notes)
    text += fmt::format("{} {}\n", styled(node + ":", Style::warning), paragraph(message));
  return text.empty() ? text : '\n' + text;
}

std::string statementsText(const std::vector<StatementStats>& statements, std::size_t limit) {
  if (statements.empty()) return "No statement has ended yet.\n";
  Table table{{{"TOTAL", true},
               {"CALLS", true},
               {"ERRORS", true},
               {"HEDGES", true},
               {"MEDIAN", true},
               {"P99", true},
               {"NODE"},
               {"STATEMENT"}}};
  for (const auto& stats : std::span{statements}.first(std::min(statements.size(), limit))) {
    table.add(
        {{detail::describe(stats.total)},
         {std::to_string(stats.calls)},
         {std::to_string(stats.errors), stats.errors > 0 ? Style::bad : Style::plain},
         {std::to_string(stats.hedges)},
         {detail::describe(stats.median)},
         {detail::describe(stats.p99)},
         {stats.node},
         stats.sql.empty() ? Cell{"(other statements)", Style::dim} : Cell{sqlShown(stats.sql)}});
    if (stats.where.empty()) continue;
    std::vector<Cell> lines(7);
    lines.push_back({fmt::format("at {}", fmt::join(stats.where, ", ")), Style::dim});
    table.add(std::move(lines));
  }
  return table.text() + leftOutLine(statements.size(), limit);
}

}  // namespace hads::cli
