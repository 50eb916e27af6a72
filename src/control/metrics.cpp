#include "control/metrics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.hpp"

namespace hads::detail::control {
namespace {

/// Adds samples to one family, under the labels of one data source or node.
class SampleSink {
 public:
  SampleSink(std::vector<Sample>& samples, const Labels& labels)
      : samples_{samples}, labels_{labels} {}

  void operator()(auto value) const { samples_.push_back({labels_, static_cast<double>(value)}); }
  void operator()(const Histogram& histogram) const { samples_.push_back({labels_, 0, histogram}); }
  void operator()(std::string_view label, std::string_view text, auto value) const {
    (*this)(value);
    samples_.back().labels.emplace_back(label, text);
  }

 private:
  std::vector<Sample>& samples_;
  const Labels& labels_;
};

template <class Subject>
struct MetricDefinition {
  std::string_view name;
  MetricType type;
  std::string_view help;
  void (*read)(const Subject& subject, SampleSink add);
};

constexpr auto kCounter = MetricType::counter;
constexpr auto kGauge = MetricType::gauge;
constexpr auto kHistogram = MetricType::histogram;

// The db_client names are OpenTelemetry's, as its Prometheus exporters spell them. The exception
// is its db.client.connection.count: Prometheus reserves the suffix _count for histograms.
constexpr auto kNodeMetrics = std::to_array<MetricDefinition<NodeStatus>>({
    {"db_client_connections", kGauge, "Open connections, by state.",
     [](const NodeStatus& node, SampleSink add) {
       add("db_client_connection_state", "used", node.pool.active);
       add("db_client_connection_state", "idle", node.pool.idle);
     }},
    {"db_client_connection_max", kGauge, "The most connections allowed.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.maxActive); }},
    {"db_client_connection_idle_min", kGauge, "The fewest idle connections kept.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.minIdle); }},
    {"db_client_connection_idle_max", kGauge, "The most idle connections kept.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.maxIdle); }},
    {"db_client_connection_pending_requests", kGauge, "Borrows that are waiting.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.waiting); }},
    {"db_client_connection_timeouts_total", kCounter, "Borrows that ran out of time.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.timeouts); }},
    {"db_client_connection_create_time_seconds", kHistogram, "Time to open a connection.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.connectTime); }},
    {"db_client_connection_wait_time_seconds", kHistogram, "Time to borrow a connection.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.waitTime); }},
    {"db_client_connection_use_time_seconds", kHistogram, "Time held, for one borrow in 64.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.holdTime); }},
    {"db_client_operation_duration_seconds", kHistogram, "Time to run a statement.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.queryTime); }},

    {"hads_node_state", kGauge, "1 for the state that the node is in.",
     [](const NodeStatus& node, SampleSink add) {
       using enum NodeState;
       for (const NodeState state : {starting, up, suspect, down, draining})
         add("state", toString(state), node.state == state);
     }},
    {"hads_node_role", kGauge, "1 for the role that the node has.",
     [](const NodeStatus& node, SampleSink add) {
       for (const Role role : {Role::primary, Role::replica})
         add("role", toString(role), node.role == role);
     }},
    {"hads_node_lag_seconds", kGauge, "How far a replica is behind, where that is known.",
     [](const NodeStatus& node, SampleSink add) {
       if (node.lag) add(seconds(*node.lag));
     }},
    {"hads_node_probe_latency_seconds", kGauge, "The smoothed time of a probe.",
     [](const NodeStatus& node, SampleSink add) { add(seconds(node.latency)); }},
    {"hads_node_failures_total", kCounter, "Times that the node went down.",
     [](const NodeStatus& node, SampleSink add) { add(node.failures); }},
    {"hads_borrows_total", kCounter, "Borrows that were served.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.requests); }},
    {"hads_borrows_queued_total", kCounter, "Borrows that were served after queueing.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.waits); }},
    {"hads_borrows_overdue_total", kCounter, "Borrows that passed leakThreshold or reclaimAfter.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.overdue); }},
    {"hads_connections_opened_total", kCounter, "Connections that were opened.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.created); }},
    {"hads_connections_closed_total", kCounter, "Connections that were closed, by reason.",
     [](const NodeStatus& node, SampleSink add) {
       add("reason", "broken", node.pool.closed.broken);
       add("reason", "idle", node.pool.closed.idle);
       add("reason", "expired", node.pool.closed.expired);
       add("reason", "retired", node.pool.closed.retired);
       add("reason", "reclaimed", node.pool.closed.reclaimed);
     }},
    {"hads_connect_failures_total", kCounter, "Attempts to connect that failed.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.connectFailures); }},
    {"hads_node_outlier", kGauge, "1 while the node serves reads far worse than another.",
     [](const NodeStatus& node, SampleSink add) { add(node.outlier); }},
    {"hads_node_outliers_total", kCounter, "Times that the node became an outlier.",
     [](const NodeStatus& node, SampleSink add) { add(node.timesOutlier); }},
    {"hads_node_commits_stalled", kGauge, "1 while commits wait for a missing synchronous replica.",
     [](const NodeStatus& node, SampleSink add) { add(!node.whyCommitsStall.empty()); }},
    {"hads_node_cluster", kGauge, "1 for the cluster that the node names.",
     [](const NodeStatus& node, SampleSink add) {
       if (!node.cluster.empty()) add("cluster", printable(node.cluster), 1);
     }},
    {"hads_cancels_refused_total", kCounter, "Statements left to finish, for lack of budget.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.cancelsRefused); }},
    {"hads_validation_failures_total", kCounter, "Connections that failed validation.",
     [](const NodeStatus& node, SampleSink add) { add(node.pool.bad); }},
    {"hads_statement_cache_lookups_total", kCounter, "Prepared statements looked up, by result.",
     [](const NodeStatus& node, SampleSink add) {
       add("result", "hit", node.pool.cacheHits);
       add("result", "miss", node.pool.cacheMisses);
     }},
});

bool takesWrites(const Status& status) {
  if (status.clusters.size() <= 1) return !status.primary.empty();
  return std::ranges::none_of(status.clusters, &std::string::empty, &ClusterStatus::primary);
}

constexpr auto kSourceMetrics = std::to_array<MetricDefinition<Status>>({
    {"hads_primary_available", kGauge, "1 while a node takes writes, in each cluster.",
     [](const Status& status, SampleSink add) { add(takesWrites(status)); }},
    {"hads_cluster_primary_available", kGauge, "1 while a node of the cluster takes writes.",
     [](const Status& status, SampleSink add) {
       for (const ClusterStatus& cluster : status.clusters)
         add("cluster", printable(cluster.name), !cluster.primary.empty());
     }},
    {"hads_cluster_failovers_total", kCounter, "Times that the cluster's writes moved.",
     [](const Status& status, SampleSink add) {
       for (const ClusterStatus& cluster : status.clusters)
         add("cluster", printable(cluster.name), cluster.failovers);
     }},
    {"hads_failovers_total", kCounter, "Times that writes moved to another server.",
     [](const Status& status, SampleSink add) { add(status.failovers); }},
    {"hads_retries_total", kCounter, "Calls that were run again.",
     [](const Status& status, SampleSink add) {
       add("call", "read", status.readRetries);
       add("call", "write", status.writeRetries);
     }},
    {"hads_unavailable_total", kCounter, "Calls that no node could serve.",
     [](const Status& status, SampleSink add) { add(status.unavailable); }},
    {"hads_unknown_outcomes_total", kCounter, "Writes whose outcome is unknown.",
     [](const Status& status, SampleSink add) { add(status.unknownOutcomes); }},
    {"hads_lost_writes_total", kCounter, "Acknowledged writes that a failover has lost.",
     [](const Status& status, SampleSink add) { add(status.lostWrites); }},
    {"hads_reads_waited_total", kCounter, "Reads that waited for a replica to apply a write.",
     [](const Status& status, SampleSink add) { add(status.readsWaited); }},
    {"hads_reads_on_primary_total", kCounter, "Reads that went to the primary, by reason.",
     [](const Status& status, SampleSink add) {
       add("reason", "behind", status.readsOnPrimary.behind);
       add("reason", "noPosition", status.readsOnPrimary.noPosition);
       add("reason", "noReplica", status.readsOnPrimary.noReplica);
     }},
    {"hads_reads_unproven_total", kCounter, "Reads that could not be shown to be fresh.",
     [](const Status& status, SampleSink add) { add(status.readsUnproven); }},
    {"hads_shed_total", kCounter, "Calls not sent, because too little of their time was left.",
     [](const Status& status, SampleSink add) { add(status.shed); }},
    {"hads_retries_refused_total", kCounter, "Retries after a timeout that had no budget.",
     [](const Status& status, SampleSink add) { add(status.retriesRefused); }},
    {"hads_hedges_total", kCounter, "Statements that were sent to a second node.",
     [](const Status& status, SampleSink add) { add(status.hedges); }},
    {"hads_hedges_won_total", kCounter, "Hedges whose answer was used.",
     [](const Status& status, SampleSink add) { add(status.hedgesWon); }},
    {"hads_hedges_refused_total", kCounter, "Late statements whose hedge had no budget.",
     [](const Status& status, SampleSink add) { add(status.hedgesRefused); }},
    {"hads_events_dropped_total", kCounter, "Events dropped from a flood of their kind.",
     [](const Status& status, SampleSink add) { add(status.eventsDropped); }},
    {"hads_async_waiting", kGauge, "Asynchronous calls that are waiting for a connection.",
     [](const Status& status, SampleSink add) { add(status.asyncWaiting); }},
});

template <class Subject>
using ByLabels = std::map<Labels, Subject>;

/// A replaced node stands twice. Connections are added up, but the counters are the new node's: a
/// sum would fall when the old one goes, and Prometheus would count its remainder again.
void addNode(ByLabels<NodeStatus>& nodes, Labels labels, const NodeStatus& node) {
  labels.emplace_back("db_client_connection_pool_name", printable(node.name));
  const auto [entry, isNew] = nodes.try_emplace(std::move(labels), node);
  if (isNew) return;
  NodeStatus& kept = entry->second;
  NodeStatus other = node;
  if (other.listed) std::swap(kept, other);
  kept.pool.active += other.pool.active;
  kept.pool.idle += other.pool.idle;
  kept.pool.waiting += other.pool.waiting;
}

void addFamilies(std::vector<MetricFamily>& families, const auto& table, const auto& subjects) {
  for (const auto& metric : table) {
    MetricFamily family{metric.name, metric.type, metric.help, {}};
    for (const auto& [labels, subject] : subjects) metric.read(subject, {family.samples, labels});
    if (!family.samples.empty()) families.push_back(std::move(family));
  }
}

std::string seriesLine(std::string_view name, std::string_view suffix, const Labels& labels,
                       double value) {
  std::string line = fmt::format("{}{}", name, suffix);
  char separator = '{';
  for (const auto& [label, text] : labels) {
    line += fmt::format("{}{}=\"", std::exchange(separator, ','), label);
    for (const char c : text) {
      if (c == '\\' || c == '"') line += '\\';
      line += c;
    }
    line += '"';
  }
  return fmt::format("{}{} {}\n", line, labels.empty() ? "" : "}", value);
}

std::string histogramLines(std::string_view name, const Sample& sample) {
  std::string lines;
  Labels labels = sample.labels;
  labels.emplace_back("le", "");
  double count = 0;
  for (std::size_t i = 0; i < sample.histogram.buckets.size(); ++i) {
    count += static_cast<double>(sample.histogram.buckets.at(i));
    const bool last = i == Histogram::kBounds.size();
    labels.back().second = last ? "+Inf" : fmt::format("{}", seconds(Histogram::kBounds.at(i)));
    lines += seriesLine(name, "_bucket", labels, count);
  }
  lines += seriesLine(name, "_sum", sample.labels, seconds(sample.histogram.sum));
  return lines + seriesLine(name, "_count", sample.labels, count);
}

}  // namespace

std::vector<MetricFamily> collectMetrics(const std::vector<NamedStatus>& sources) {
  ByLabels<NodeStatus> nodes;
  ByLabels<const Status&> wholes;
  for (const auto& [name, status] : sources) {
    Labels labels;
    if (!name.empty()) labels.emplace_back("data_source", printable(name));
    for (const NodeStatus& node : status.nodes) addNode(nodes, labels, node);
    wholes.try_emplace(std::move(labels), status);
  }
  std::vector<MetricFamily> families;
  addFamilies(families, kNodeMetrics, nodes);
  addFamilies(families, kSourceMetrics, wholes);
  return families;
}

std::string exposition(const std::vector<MetricFamily>& families) {
  std::string text;
  for (const auto& [name, type, help, samples] : families) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, typeName(type));
    for (const Sample& sample : samples)
      text += type == kHistogram ? histogramLines(name, sample)
                                 : seriesLine(name, "", sample.labels, sample.value);
  }
  return text;
}

std::string_view typeName(MetricType type) {
  if (type == kHistogram) return "histogram";
  return type == kCounter ? "counter" : "gauge";
}

double seconds(Duration duration) { return std::chrono::duration<double>{duration}.count(); }

}  // namespace hads::detail::control
