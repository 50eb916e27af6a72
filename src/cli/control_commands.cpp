#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/application.hpp"
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/status_view.hpp"
#include "cli/terminal.hpp"
#include "control/keys.hpp"
#include "control/metrics.hpp"
#include "hads/error.hpp"

namespace hads::cli {

namespace control = detail::control;

namespace {

constexpr std::chrono::milliseconds kPollInterval{200};

/// Prints an application's events once each, and says where some are missing.
class EventFollower {
 public:
  explicit EventFollower(const ControlArguments& arguments)
      : arguments_{arguments}, last_{arguments.after} {}

  void poll() {
    control::Reply reply = fetch();
    if (!instance_.empty() && reply.instance != instance_) {
      notice(Json::object({{"restarted", true}}), "the application restarted");
      last_ = 0;
      instance_.clear();
      reply = fetch();
    }
    instance_ = reply.instance;
    for (const auto& event : reply.events.value_or(std::vector<control::EventRecord>{})) {
      if (event.sequence > last_ + 1) {
        const std::uint64_t missed = event.sequence - last_ - 1;
        notice(Json::object({{"missed", missed}}), "missed " + counted(missed, "event"));
      }
      print(arguments_.json ? control::encode(event) + '\n' : eventLine(event));
      last_ = event.sequence;
    }
  }

 private:
  control::Reply fetch() const {
    return askApplication(arguments_.target, {control::Command::events, last_});
  }

  void notice(const Json& json, const std::string& text) const {
    print(arguments_.json ? json.line() : styled("---- " + text, Style::warning) + '\n');
  }

  const ControlArguments& arguments_;
  std::uint64_t last_;
  std::string instance_;
};

Json sampleJson(const control::Sample& sample, control::MetricType type) {
  Json::Members labels;
  for (const auto& [name, text] : sample.labels) labels.emplace_back(name, text);
  const Json json = Json::object({{"labels", Json::object(labels)}});
  if (type != control::MetricType::histogram) return json.with("value", sample.value);

  std::vector<Json> buckets;
  std::uint64_t count = 0;
  for (const auto bound : Histogram::kBounds) {
    count += sample.histogram.buckets.at(buckets.size());
    buckets.push_back(Json::object({{"le", control::seconds(bound)}, {"count", count}}));
  }
  return json.with("count", sample.histogram.count)
      .with("sum", control::seconds(sample.histogram.sum))
      .with("buckets", Json::array(buckets));
}

Json metricsJson(const std::vector<control::MetricFamily>& families) {
  std::vector<Json> metrics;
  for (const auto& [name, type, help, samples] : families) {
    std::vector<Json> items;
    items.reserve(samples.size());
    for (const control::Sample& sample : samples) items.push_back(sampleJson(sample, type));
    metrics.push_back(Json::object({{"name", name},
                                    {"type", control::typeName(type)},
                                    {"help", help},
                                    {"samples", Json::array(items)}}));
  }
  return Json::object({{"metrics", Json::array(metrics)}});
}

/// What is left of `status` for one node: two entries while it is being replaced.
Status onlyNode(Status status, const std::string& name) {
  std::erase_if(status.nodes, [&name](const NodeStatus& node) { return node.name != name; });
  return status;
}

std::uint64_t connectionsInUse(const Status& status) {
  std::uint64_t count = 0;
  for (const NodeStatus& node : status.nodes) count += static_cast<std::uint64_t>(node.pool.active);
  return count;
}

void reportDrain(const ControlArguments& arguments, const std::string& name, std::uint64_t inUse) {
  if (arguments.json)
    print(Json::object({{"node", name}, {"state", "draining"}, {"active", inUse}}).line());
  else if (inUse == 0)
    print(fmt::format("{} is drained: no connection is in use. `hads resume` puts it back.\n",
                      styled(name, Style::bold)));
  else
    print(fmt::format("{} is draining: {} still in use.\n", styled(name, Style::bold),
                      counted(inUse, "connection")));
}

}  // namespace

int runStatus(const ControlArguments& arguments) {
  const Status status = fetchStatus(arguments.target);
  if (arguments.json) {
    print(control::encode(status) + '\n');
  } else {
    Table table{nodeHeadings(
        status, {{"IN USE", true}, {"IDLE", true}, {"WAITING", true}, {"BORROWS", true}})};
    for (const NodeStatus& node : status.nodes)
      table.add(nodeCells(status, node,
                          {usageCell(node.pool),
                           {std::to_string(node.pool.idle)},
                           {std::to_string(node.pool.waiting)},
                           {std::to_string(node.pool.requests)}}));
    print(table.text() + reasonsText(status) + holdersText(status) + summaryText(status, true));
  }
  const bool anyDown = std::ranges::any_of(
      status.nodes, [](const NodeStatus& node) { return node.state == NodeState::down; });
  return anyDown || status.nodes.empty() ? kFailed : kSucceeded;
}

int runEvents(const ControlArguments& arguments) {
  const Interrupt interrupt;
  EventFollower follower{arguments};
  follower.poll();
  bool reachable = true;
  while (!arguments.once && !interrupt.comesWithin(kPollInterval)) {
    try {
      follower.poll();
      reachable = true;
    } catch (const Error& error) {
      if (std::exchange(reachable, false))
        complain("warning", Style::warning, error.what() + std::string{"\nStill trying."});
    }
  }
  return kSucceeded;
}

int runMetrics(const ControlArguments& arguments) {
  const auto families = control::collectMetrics({{"", fetchStatus(arguments.target)}});
  print(arguments.json ? metricsJson(families).line() : control::exposition(families));
  return kSucceeded;
}

int runDrain(const ControlArguments& arguments) {
  const bool wasWritable = !fetchStatus(arguments.target).primary.empty();
  const Interrupt interrupt;
  const control::Request request{control::Command::drain, 0, arguments.node, arguments.force};
  const std::string name = askApplication(arguments.target, request).node.value_or(arguments.node);
  if (wasWritable && fetchStatus(arguments.target).primary.empty())
    complain("warning", Style::warning,
             name + " took the writes; they wait until you resume it or promote another node");
  const auto deadline = detail::after(detail::Clock::now(), arguments.waitLimit);
  const auto serves = [](const NodeStatus& node) { return node.state != NodeState::draining; };

  std::optional<std::uint64_t> shown;
  while (true) {
    const Status status = onlyNode(fetchStatus(arguments.target), name);
    if (std::ranges::any_of(status.nodes, serves))
      throw Error{name + " is back in service: it was resumed, or the application restarted"};
    const std::uint64_t inUse = connectionsInUse(status);
    if (std::exchange(shown, inUse) != inUse) reportDrain(arguments, name, inUse);
    if (inUse == 0 || !arguments.wait) return kSucceeded;
    if (detail::Clock::now() >= deadline || interrupt.comesWithin(kPollInterval))
      throw Error{fmt::format(
          "stopped waiting; {} goes on draining, with {} in use\n`hads status` shows who holds "
          "connections, and `hads resume` puts the node back.",
          name, counted(inUse, "connection"))};
  }
}

int runResume(const ControlArguments& arguments) {
  const control::Request request{control::Command::resume, 0, arguments.node};
  const std::string name = askApplication(arguments.target, request).node.value_or(arguments.node);
  const Status status = onlyNode(fetchStatus(arguments.target), name);
  const auto listed = std::ranges::find(status.nodes, true, &NodeStatus::listed);
  const Cell state = listed == status.nodes.end() ? Cell{"removed"} : stateCell(listed->state);
  print(arguments.json ? Json::object({{"node", name}, {"state", state.text}}).line()
                       : fmt::format("{} is resumed; it is {}.\n", styled(name, Style::bold),
                                     styled(state.text, state.style)));
  return kSucceeded;
}

int runKeygen(const std::string& path, bool json) {
  const std::string publicKey = control::createKeyFile(path);
  if (json) {
    print(Json::object({{"file", path}, {"publicKey", publicKey}}).line());
    return kSucceeded;
  }
  print(
      fmt::format("Wrote {0}; keep it secret. Its public key is\n\n  {1}\n\n"
                  "For an application: set hads.control.keyFile={0}; clients pass the public key\n"
                  "  as --server-key.\n"
                  "For a client: pass --key {0}; add the public key to hads.control.allowedKeys.\n",
                  styled(path), styled(publicKey, Style::bold)));
  return kSucceeded;
}

}  // namespace hads::cli
