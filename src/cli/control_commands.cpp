#include <fmt/format.h>

#include <utility>

#include "cli/application.hpp"
#include "cli/commands.hpp"
#include "cli/instances.hpp"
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
      : arguments_{arguments}, target_{onlyTarget(arguments)}, last_{arguments.after} {}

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
    return askApplication(target_, {control::Command::events, last_});
  }

  void notice(const Json& json, const std::string& text) const {
    print(arguments_.json ? json.line() : styled("---- " + text, Style::warning) + '\n');
  }

  const ControlArguments& arguments_;
  control::Target target_;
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

}  // namespace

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
  const auto families = control::collectMetrics({{"", fetchStatus(onlyTarget(arguments))}});
  print(arguments.json ? metricsJson(families).line() : control::exposition(families));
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
