#include <fmt/format.h>

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/load_tally.hpp"
#include "cli/statement.hpp"
#include "cli/status_view.hpp"
#include "cli/terminal.hpp"

namespace hads::cli {
namespace {

using detail::Clock;
using detail::TimePoint;

/// Keeps a statement that always fails at once from spinning.
constexpr std::chrono::milliseconds kPauseAfterFailure{10};
/// How long calls in flight may go on after Ctrl-C.
constexpr std::chrono::seconds kGrace{1};
constexpr std::size_t kLinesPerHeading = 20;

/// The threads that make the calls. Destroying it cancels the calls in flight.
class Callers {
 public:
  Callers(HighAvailableDataSource& source, const DatabaseArguments& arguments)
      : source_{source}, arguments_{arguments} {
    for (int i = 0; i < arguments.threads; ++i) {
      Caller& caller = callers_.emplace_back();
      caller.thread = std::jthread{
          [this, &caller](const std::stop_token& cancel) { callUntilFinished(caller, cancel); }};
    }
  }
  Callers(const Callers&) = delete;
  Callers& operator=(const Callers&) = delete;
  ~Callers() { cancel(); }

  /// No further call starts.
  void finish() { finish_.request_stop(); }
  std::size_t running() const { return callers_.size() - ended_; }

  void cancel() {
    finish();
    for (Caller& caller : callers_) caller.thread.request_stop();
    for (Caller& caller : callers_)
      if (caller.thread.joinable()) caller.thread.join();
  }

  /// The calls that ended since the last time. Throws `UsageError` if one of them did, since
  /// repeating it is of no use.
  LoadTally take() {
    LoadTally all;
    for (Caller& caller : callers_) {
      const std::scoped_lock lock{caller.mutex};
      if (!caller.mistake.empty()) throw UsageError{caller.mistake};
      all.add(std::exchange(caller.tally, {}));
    }
    return all;
  }

 private:
  struct Caller {
    std::mutex mutex;
    LoadTally tally;
    std::string mistake;
    std::condition_variable_any never;
    std::jthread thread;
  };

  void callUntilFinished(Caller& caller, const std::stop_token& cancel) {
    // At least one call, however short the run and however late the thread starts.
    for (bool first = true; first || !finish_.stop_requested(); first = false) {
      const Duration pause = call(caller, cancel)
                                 ? arguments_.pause
                                 : std::max<Duration>(arguments_.pause, kPauseAfterFailure);
      if (pause == Duration{}) continue;
      std::unique_lock lock{caller.mutex};
      caller.never.wait_for(lock, finish_.get_token(), pause, [] { return false; });
    }
    ++ended_;
  }

  bool call(Caller& caller, const std::stop_token& cancel) {
    const TimePoint start = Clock::now();
    try {
      const Answer answer = runStatement(source_, arguments_, cancel);
      const std::scoped_lock lock{caller.mutex};
      caller.tally.addSuccess(answer.node, Clock::now() - start);
      return true;
    } catch (const Cancelled&) {
      return true;  // By the user: it neither succeeded nor failed.
    } catch (const std::exception& error) {
      const std::scoped_lock lock{caller.mutex};
      if (dynamic_cast<const UsageError*>(&error) != nullptr) caller.mistake = error.what();
      caller.tally.addFailure(error.what(), Clock::now() - start);
      return false;
    }
  }

  HighAvailableDataSource& source_;
  const DatabaseArguments& arguments_;
  std::stop_source finish_;
  std::atomic<std::size_t> ended_ = 0;
  std::list<Caller> callers_;
};

double inSeconds(Duration duration) { return std::chrono::duration<double>{duration}.count(); }

std::string perSecond(std::uint64_t count, Duration period) {
  return fmt::format("{:.0f}", static_cast<double>(count) / inSeconds(period));
}

/// Prints each interval and the totals, for people or as JSON.
class LoadReport {
 public:
  LoadReport(const HighAvailableDataSource& source, bool json) : source_{source}, json_{json} {}

  TimePoint start() const { return start_; }
  const LoadTally& totals() const { return totals_; }

  void addInterval(const LoadTally& tally) {
    const TimePoint previous = std::exchange(now_, Clock::now());
    totals_.add(tally);
    if (json_) {
      print(toJson("interval", tally).line());
      return;
    }
    printEvents();
    printRow(tally, now_ - previous);
  }

  void printTotals() const {
    if (json_) {
      print(toJson("totals", totals_).line());
      return;
    }
    const Duration elapsed = now_ - start_;
    const std::uint64_t errors = totals_.errors();
    print(fmt::format(
        "\n{} in {} ({} a second), {}.\n", counted(totals_.calls(), "call"),
        detail::describe(elapsed), perSecond(totals_.calls(), elapsed),
        styled(fmt::format("{} failed", errors), errors > 0 ? Style::bad : Style::good)));
    if (totals_.calls() > 0)
      print(fmt::format("Latency: p50 {}, p99 {}, max {}.\n", latencyCell(totals_, 0.5).text,
                        latencyCell(totals_, 0.99).text, latencyCell(totals_, 1).text));
    if (const Status status = source_.status(); status.hedges > 0)
      print(fmt::format("{} went to a second node too, which answered {} first.\n",
                        counted(status.hedges, "late statement"), status.hedgesWon));
    if (!totals_.nodes().empty()) print('\n' + sharesTable().text());
    for (const auto& [message, count] : totals_.messages())
      print(fmt::format("\n{} {}\n", styled(counted(count, "call") + " failed:", Style::bad),
                        paragraph(message)));
  }

 private:
  /// The listed nodes with their states, and those that were removed after serving a call.
  std::map<std::string, Cell> states(const LoadTally& tally) const {
    std::map<std::string, Cell> states;
    for (const auto& [name, count] : tally.nodes()) states[name] = {"removed", Style::dim};
    for (const NodeStatus& node : source_.status().nodes)
      if (node.listed)
        states[node.name] = node.outlier && !json_ && node.state == NodeState::suspect
                                ? Cell{"outlier", Style::warning}
                                : stateCell(node.state);
    return states;
  }

  Json toJson(std::string_view type, const LoadTally& tally) const {
    Json::Members served;
    Json::Members stateNames;
    for (const auto& [name, state] : states(tally)) {
      served.emplace_back(name, tally.servedBy(name));
      stateNames.emplace_back(name, state.text);
    }
    Json::Members messages;
    for (const auto& [message, count] : tally.messages()) messages.emplace_back(message, count);
    const Status status = source_.status();
    Json::Members outliers;
    for (const NodeStatus& node : status.nodes)
      if (node.listed && node.outlier) outliers.emplace_back(node.name, node.reason);
    const auto latency = [&tally](double share) {
      const std::chrono::duration<double, std::milli> value = tally.latency(share);
      return tally.calls() == 0 ? Json{} : Json{value.count()};
    };
    return Json::object({
        {"type", type},
        {"seconds", inSeconds(now_ - start_)},
        {"calls", tally.calls()},
        {"errors", tally.errors()},
        {"nodes", Json::object(served)},
        {"states", Json::object(stateNames)},
        {"latencyMs",
         Json::object({{"p50", latency(0.5)}, {"p99", latency(0.99)}, {"max", latency(1)}})},
        {"messages", Json::object(messages)},
        {"outliers", Json::object(outliers)},
        {"hedges", status.hedges},
    });
  }

  static Cell latencyCell(const LoadTally& tally, double share) {
    if (tally.calls() == 0) return {"-", Style::dim};
    return {detail::describe(tally.latency(share))};
  }

  /// A node's calls per second, or its state if that explains why it had none.
  static Cell trafficCell(std::uint64_t calls, Duration period, const Cell& state) {
    if (calls == 0 && state.style != Style::good) return state;
    return {perSecond(calls, period), state.style};
  }

  void printRow(const LoadTally& tally, Duration period) {
    std::vector<Heading> headings{{"TIME", true, 7}, {"CALLS/S", true}, {"ERRORS", true},
                                  {"P50", true, 7},  {"P99", true, 7},  {"MAX", true, 7}};
    std::vector<Cell> cells{
        {fmt::format("{:.1f}s", inSeconds(now_ - start_))},
        {perSecond(tally.calls(), period)},
        {std::to_string(tally.errors()), tally.errors() > 0 ? Style::bad : Style::plain},
        latencyCell(tally, 0.5),
        latencyCell(tally, 0.99),
        latencyCell(tally, 1)};
    for (const auto& [name, state] : states(tally)) {
      headings.push_back({name, true, 8});
      cells.push_back(trafficCell(tally.servedBy(name), period, state));
    }
    Table table{headings};
    table.add(cells);
    const bool changed = std::exchange(heading_, table.headingLine()) != table.headingLine();
    if (changed || (outputIsTerminal() && linesSinceHeading_ >= kLinesPerHeading)) {
      print(heading_);
      linesSinceHeading_ = 0;
    }
    print(table.rowLines());
    ++linesSinceHeading_;
    if (tally.errors() > 0 && tally.errors() == totals_.errors())
      printNote("first error: " + tally.messages().begin()->first, Style::bad);
  }

  /// Shows what explains a change in the rows, but not the routine of starting.
  void printEvents() {
    for (const Event& event : source_.events(lastEvent_)) {
      lastEvent_ = event.sequence;
      const bool routine = event.severity == Severity::info;
      if (event.kind == EventKind::retry || (routine && heading_.empty())) continue;
      printNote(event.node.empty() ? event.message : event.node + ": " + event.message,
                routine ? Style::dim : Style::warning);
    }
  }

  static void printNote(const std::string& text, Style style) {
    print(styled("   ---- ", style) + paragraph(text) + '\n');
  }

  Table sharesTable() const {
    Table table{{{"NODE"}, {"CALLS", true}, {"SHARE", true}}};
    const auto served = static_cast<double>(totals_.calls() - totals_.errors());
    for (const auto& [name, state] : states(totals_)) {
      const std::uint64_t calls = totals_.servedBy(name);
      table.add({{name},
                 {std::to_string(calls)},
                 {fmt::format("{:.1f}%", 100 * static_cast<double>(calls) / served)}});
    }
    return table;
  }

  const HighAvailableDataSource& source_;
  bool json_;
  TimePoint start_ = Clock::now();
  TimePoint now_ = start_;
  LoadTally totals_;
  std::uint64_t lastEvent_ = 0;
  std::string heading_;
  std::size_t linesSinceHeading_ = 0;
};

/// Lets the calls in flight end by themselves, so that none is lost from the totals.
void windDown(Callers& callers, const Interrupt& interrupt, bool interrupted) {
  callers.finish();
  const TimePoint impatient = Clock::now() + kGrace;
  bool told = false;
  while (callers.running() > 0 && !interrupt.comesWithin(std::chrono::milliseconds{5})) {
    if (Clock::now() < impatient) continue;
    if (interrupted) break;
    if (!std::exchange(told, true))
      complain(
          "note", Style::dim,
          fmt::format("waiting for {} to end; Ctrl-C cancels", counted(callers.running(), "call")));
  }
  callers.cancel();
}

/// Unlike `check` and `query`, `load` stands in for an application, control channel included.
HighAvailableDataSource openForLoad(const DatabaseArguments& arguments) {
  Config config = readConfig(arguments);
  if (!arguments.control.empty()) config.control.endpoint = arguments.control;
  if (arguments.control == "off") config.control = {};
  if (!arguments.json) config.hooks.log = nullptr;  // The report shows events between its rows.
  try {
    return HighAvailableDataSource{std::move(config)};
  } catch (const ConfigError& error) {
    const std::string message = error.what();
    if (!message.starts_with("cannot open the control endpoint")) throw;
    throw ConfigError{message + "\nPass --control off, or --control with another endpoint."};
  }
}

}  // namespace

int runLoad(const DatabaseArguments& arguments) {
  const Interrupt interrupt;
  checkStatement(arguments);
  HighAvailableDataSource source = openForLoad(arguments);
  checkTarget(source, arguments);

  LoadReport report{source, arguments.json};
  Callers callers{source, arguments};
  const TimePoint end = detail::after(report.start(), arguments.duration.value_or(Duration::max()));
  bool interrupted = false;
  for (TimePoint next = report.start();;) {
    // Ticks that were missed, as after Ctrl-Z, are not made up for.
    while (next <= Clock::now()) next += arguments.interval;
    interrupted = interrupt.comesBefore(std::min(next, end));
    if (interrupted || next >= end) break;
    report.addInterval(callers.take());
  }
  windDown(callers, interrupt, interrupted);
  if (interrupted && outputIsTerminal() && !arguments.json) print("\r\x1b[K");  // The echoed ^C.
  report.addInterval(callers.take());
  report.printTotals();
  return report.totals().errors() > 0 || report.totals().calls() == 0 ? kFailed : kSucceeded;
}

}  // namespace hads::cli
