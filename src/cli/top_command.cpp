#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <utility>

#include "cli/application.hpp"
#include "cli/commands.hpp"
#include "cli/comparison.hpp"
#include "cli/statement_rates.hpp"
#include "cli/status_view.hpp"
#include "cli/survey_view.hpp"
#include "cli/terminal.hpp"
#include "hads/error.hpp"

namespace hads::cli {
namespace {

constexpr std::size_t kLongestHistory = 240;
constexpr std::size_t kShortestGraph = 10;
/// How long a frame waits for one of several instances.
constexpr std::chrono::milliseconds kFramePatience{250};

/// Each node's borrows per second, summed over the instances, newest last.
class TrafficHistory {
 public:
  void add(const std::vector<Instance>& instances) {
    std::map<std::string, Series> next;
    std::map<std::string, double> sums;
    for (const Instance& instance : instances) {
      if (!instance.status) continue;
      for (const NodeStatus& node : instance.status->nodes) {
        if (!node.listed) continue;
        const Reading reading = readingOf(node, instance);
        next[node.name].readings[instance.endpoint] = reading;
        if (reading.rate) sums[node.name] += *reading.rate;
      }
    }
    for (const auto& [name, sum] : sums) {
      std::deque<double>& rates = next[name].rates = std::move(series_[name].rates);
      rates.push_back(sum);
      if (rates.size() > kLongestHistory) rates.pop_front();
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
  /// One instance's count of one node's borrows. The first has no rate.
  struct Reading {
    std::uint64_t total = 0;
    detail::TimePoint time{};
    std::optional<double> rate{};
  };

  struct Series {
    /// By endpoint.
    std::map<std::string, Reading> readings;
    std::deque<double> rates;

    std::size_t start(std::size_t length) const {
      return rates.size() - std::min(rates.size(), length);
    }
  };

  Reading readingOf(const NodeStatus& node, const Instance& instance) const {
    const std::uint64_t total = node.pool.requests;
    const auto series = series_.find(node.name);
    if (series == series_.end() || !series->second.readings.contains(instance.endpoint))
      return {total, instance.answeredAt};
    const Reading& last = series->second.readings.at(instance.endpoint);
    if (last.time == instance.answeredAt) return last;
    // The count starts again when the node is replaced or the application restarts.
    const std::uint64_t fresh = total >= last.total ? total - last.total : total;
    const std::chrono::duration<double> elapsed = instance.answeredAt - last.time;
    return {total, instance.answeredAt, static_cast<double>(fresh) / elapsed.count()};
  }

  std::map<std::string, Series> series_;
};

std::string trafficText(const Status& status, const TrafficHistory& history,
                        const StatementRates& rates, std::size_t columns) {
  const auto build = [&](std::size_t graphLength) {
    const double peak = history.peak(graphLength);
    Table table{nodeHeadings(status, {{"IN USE", true},
                                      {"WAITING", true},
                                      {"MEAN", true},
                                      {"P99", true},
                                      {"ERRORS/S", true},
                                      {"BORROWS/S", true},
                                      {""}})};
    for (const NodeStatus& node : status.nodes) {
      std::vector<Cell> cells{usageCell(node.pool), {std::to_string(node.pool.waiting)}};
      for (Cell& cell : rates.cells(node)) cells.push_back(std::move(cell));
      cells.push_back(history.rate(node));
      cells.push_back(history.graph(node, graphLength, peak));
      table.add(nodeCells(status, node, cells));
    }
    return table;
  };
  const std::size_t room = columns - std::min(columns, build(0).width());
  return build(std::clamp(room, kShortestGraph, kLongestHistory)).text() + reasonsText(status) +
         holdersText(status);
}

/// What `top` knows of one instance, or of several.
class TopView {
 public:
  explicit TopView(const ControlArguments& arguments) : arguments_{arguments} {
    if (!namesOneInstance(arguments)) poller_.emplace(arguments);
  }

  void update() {
    if (poller_) {
      survey_ = arguments_.once ? poller_->poll() : poller_->poll(kFramePatience);
    } else {
      survey_ = {.instances = {{.status = fetchStatus(onlyTarget(arguments_))}}};
    }
    history_.add(survey_.instances);
    rates_.add(survey_.instances);
  }

  std::string frame() const {
    if (poller_ && arguments_.json) return surveyJson(survey_);
    const std::size_t columns = FullScreen::columns();
    if (poller_)
      return surveyText(survey_,
                        trafficText(combinedStatus(survey_.instances), history_, rates_, columns));
    const Status status = survey_.instances.front().status.value_or(Status{});
    if (arguments_.json) return detail::control::encode(status) + '\n';
    return trafficText(status, history_, rates_, columns) + summaryText(status, true);
  }

 private:
  const ControlArguments& arguments_;
  std::optional<StatusPoller> poller_;
  Survey survey_;
  TrafficHistory history_;
  StatementRates rates_;
};

}  // namespace

int runTop(const ControlArguments& arguments) {
  // The threads that ask several instances must start with the signals blocked. With one instance,
  // Ctrl-C ends the first request at once.
  std::optional<Interrupt> interrupt;
  if (!namesOneInstance(arguments)) interrupt.emplace();
  TopView view{arguments};
  view.update();
  if (!interrupt) interrupt.emplace();

  std::optional<FullScreen> screen;
  if (outputIsTerminal() && !arguments.json && !arguments.once) screen.emplace();
  const auto show = [&](const std::string& text) {
    const std::string title = fmt::format("{}  (q quits)", fmt::join(arguments.endpoints, ", "));
    if (screen) FullScreen::show(styled(title, Style::dim) + "\n\n" + text);
    if (!screen) print(arguments.once || arguments.json ? text : text + '\n');
  };

  if (!arguments.once) show(view.frame());
  const bool readsKeys = screen && screen->readsKeys();
  while (!interrupt->comesBefore(detail::Clock::now() + arguments.interval, readsKeys)) {
    try {
      view.update();
    } catch (const Error& error) {
      if (!screen) throw;
      show(styled("Lost contact; still trying.", Style::bad) + '\n' + styled(error.what()) + '\n');
      continue;
    }
    show(view.frame());
    if (arguments.once) break;
  }
  return kSucceeded;
}

}  // namespace hads::cli
