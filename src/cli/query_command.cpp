#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <future>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "cli/statement.hpp"
#include "cli/terminal.hpp"

namespace hads::cli {
namespace {

bool isNumber(const Value& value) {
  return value.type() == Type::integer || value.type() == Type::real ||
         value.type() == Type::decimal;
}

Json valueJson(const Value& value) {
  if (value.isNull()) return {};
  if (value.type() == Type::boolean) return value.asBoolean();
  if (value.type() == Type::integer) return value.asInteger();
  if (value.type() == Type::real && std::isfinite(value.asReal())) return value.asReal();
  return toString(value);
}

Json answerJson(const Answer& answer) {
  std::vector<Json> columns;
  for (const Column& column : answer.rows.columns()) columns.emplace_back(column.name);
  std::vector<Json> rows;
  for (const Row& row : answer.rows) {
    std::vector<Json> cells;
    cells.reserve(row.size());
    for (std::size_t i = 0; i < row.size(); ++i) cells.push_back(valueJson(row.get<Value>(i)));
    rows.push_back(Json::array(cells));
  }
  return Json::object({{"node", answer.node},
                       {"columns", Json::array(columns)},
                       {"rows", Json::array(rows)},
                       {"affected", answer.rows.affected()}});
}

Table rowsTable(const ResultSet& rows) {
  std::vector<Heading> headings;
  for (const Column& column : rows.columns()) {
    const bool numeric = std::ranges::any_of(
        rows, [&headings](const Row& row) { return isNumber(row.get<Value>(headings.size())); });
    headings.push_back({column.name, numeric});
  }
  Table table{headings};
  for (const Row& row : rows) {
    std::vector<Cell> cells;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const auto value = row.get<Value>(i);
      cells.push_back({toString(value), value.isNull() ? Style::dim : Style::plain});
    }
    table.add(std::move(cells));
  }
  return table;
}

void printAnswer(const Answer& answer) {
  const ResultSet& rows = answer.rows;
  if (rows.columns().size() == 0) {
    print(
        fmt::format("{} affected on {}.\n", counted(rows.affected(), "row"), styled(answer.node)));
    return;
  }
  const std::string footer = fmt::format("({} from {})", counted(rows.size(), "row"), answer.node);
  print(rowsTable(rows).text() + styled(footer, Style::dim) + '\n');
}

/// Ctrl-C cancels the statement, so that it does not run on in the server.
Answer runUntilInterrupted(HighAvailableDataSource& source, const DatabaseArguments& arguments,
                           const Interrupt& interrupt) {
  constexpr std::chrono::milliseconds kSlice{20};
  std::stop_source stop;
  auto answer = std::async(std::launch::async,
                           [&] { return runStatement(source, arguments, stop.get_token()); });
  const auto patience = detail::Clock::now() + std::chrono::seconds{2};
  bool explained = false;
  while (answer.wait_for(kSlice) != std::future_status::ready) {
    if (interrupt.comesWithin({})) stop.request_stop();
    if (detail::Clock::now() < patience || std::exchange(explained, true)) continue;
    const auto isBusy = [](const NodeStatus& node) { return node.pool.active > 0; };
    if (std::ranges::none_of(source.status().nodes, isBusy))
      complain("note", Style::dim, "waiting for a node that can serve; Ctrl-C shows why none can");
  }
  try {
    return answer.get();
  } catch (const SqlError& error) {
    if (error.kind() != SqlErrorKind::readOnly || arguments.write) throw;
    throw Error{error.what() + std::string{"\nUse --write for a statement that changes data."}};
  } catch (const UsageError& error) {
    if (std::string_view{error.what()}.starts_with("no node")) throw;
    throw UsageError{error.what() + std::string{"\nGive one statement, then a PARAM for each ?."}};
  }
}

}  // namespace

int runQuery(const DatabaseArguments& arguments) {
  const Interrupt interrupt;
  checkStatement(arguments);
  HighAvailableDataSource source{forVisit(readConfig(arguments))};
  showNotices(source, Severity::warning);
  checkTarget(source, arguments);
  const Answer answer = runUntilInterrupted(source, arguments, interrupt);
  if (arguments.json)
    print(answerJson(answer).line());
  else
    printAnswer(answer);
  return kSucceeded;
}

}  // namespace hads::cli
