#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <utility>

#include "cli/application.hpp"
#include "cli/commands.hpp"
#include "cli/status_view.hpp"
#include "cli/terminal.hpp"
#include "hads/error.hpp"

namespace hads::cli {
namespace {

constexpr std::size_t kLongestHistory = 240;
constexpr std::size_t kShortestGraph = 10;

/// Each node's borrows per second, newest last.
class TrafficHistory {
 public:
  void add(const Status& status, detail::TimePoint now) {
    const double elapsed = std::chrono::duration<double>{now - std::exchange(time_, now)}.count();
    std::map<std::string, Series> next;
    for (const NodeStatus& node : status.nodes) {
      if (!node.listed) continue;
      Series& series = next[node.name];
      const std::uint64_t total = node.pool.requests;
      if (const auto known = series_.find(node.name); known != series_.end()) {
        series = std::move(known->second);
        // The count starts again when the node is replaced or the application restarts.
        const std::uint64_t fresh = total >= series.total ? total - series.total : total;
        series.rates.push_back(static_cast<double>(fresh) / elapsed);
        if (series.rates.size() > kLongestHistory) series.rates.pop_front();
      }
      series.total = total;
    }
    series_ = std::move(next);
  }

  Cell rate(const NodeStatus& node) const {
    if (!node.listed || series_.at(node.name).rates.empty()) return {"-", Style::dim};
    return {fmt::format("{:.0f}", series_.at(node.name).rates.back())};
  }

  /// The highest of the last `length` rates of all nodes, so that graphs share one scale.
  double peak(std::size_t length) const {
    double highest = 0;
    for (const auto& [name, series] : series_)
      for (std::size_t i = series.start(length); i < series.rates.size(); ++i)
        highest = std::max(highest, series.rates[i]);
    return highest;
  }

  Cell graph(const NodeStatus& node, std::size_t length, double peak) const {
    constexpr std::array kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    if (!node.listed) return {};
    const Series& series = series_.at(node.name);
    std::string bars(length - (series.rates.size() - series.start(length)), ' ');
    for (std::size_t i = series.start(length); i < series.rates.size(); ++i) {
      const double rate = series.rates[i];
      bars += rate == 0 ? "·" : kBars.at(static_cast<std::size_t>(rate / peak * 7.99));
    }
    return {bars, stateCell(node.state).style};
  }

 private:
  struct Series {
    std::uint64_t total = 0;
    std::deque<double> rates;

    std::size_t start(std::size_t length) const {
      return rates.size() - std::min(rates.size(), length);
    }
  };

  std::map<std::string, Series> series_;
  detail::TimePoint time_;
};

std::string topFrame(const Status& status, const TrafficHistory& history, std::size_t columns) {
  const auto build = [&](std::size_t graphLength) {
    const double peak = history.peak(graphLength);
    Table table{
        nodeHeadings(status, {{"IN USE", true}, {"WAITING", true}, {"BORROWS/S", true}, {""}})};
    for (const NodeStatus& node : status.nodes)
      table.add(nodeCells(status, node,
                          {usageCell(node.pool),
                           {std::to_string(node.pool.waiting)},
                           history.rate(node),
                           history.graph(node, graphLength, peak)}));
    return table;
  };
  const std::size_t room = columns - std::min(columns, build(0).width());
  return build(std::clamp(room, kShortestGraph, kLongestHistory)).text() + reasonsText(status) +
         holdersText(status) + summaryText(status, true);
}

}  // namespace

int runTop(const ControlArguments& arguments) {
  Status status = fetchStatus(arguments.target);
  const Interrupt interrupt;
  TrafficHistory history;
  history.add(status, detail::Clock::now());

  std::optional<FullScreen> screen;
  if (outputIsTerminal() && !arguments.json && !arguments.once) screen.emplace();
  const auto show = [&](const std::string& text) {
    const std::string title = arguments.target.endpoint + "  (q quits)";
    if (screen) FullScreen::show(styled(title, Style::dim) + "\n\n" + text);
    if (!screen) print(arguments.once || arguments.json ? text : text + '\n');
  };
  const auto frame = [&] {
    if (arguments.json) return detail::control::encode(status) + '\n';
    return topFrame(status, history, FullScreen::columns());
  };

  if (!arguments.once) show(frame());
  const bool readsKeys = screen && screen->readsKeys();
  while (!interrupt.comesBefore(detail::Clock::now() + arguments.interval, readsKeys)) {
    try {
      status = fetchStatus(arguments.target);
    } catch (const Error& error) {
      if (!screen) throw;
      show(styled("Lost contact; still trying.", Style::bad) + '\n' + styled(error.what()) + '\n');
      continue;
    }
    history.add(status, detail::Clock::now());
    show(frame());
    if (arguments.once) break;
  }
  return kSucceeded;
}

}  // namespace hads::cli
