#include "control/reply.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "hads/error.hpp"

namespace hads::detail::control {
namespace {

using ReplyJson = nlohmann::ordered_json;
using Milliseconds = std::chrono::duration<double, std::milli>;

template <class Value, class Wanted>
concept MaybeConst = std::is_same_v<std::remove_const_t<Value>, Wanted>;

// Each struct's fields are listed once, for writing and for reading.

void eachField(MaybeConst<Histogram> auto& histogram, auto field) {
  field("count", histogram.count);
  field("sumMs", histogram.sum);
  field("buckets", histogram.buckets);
}

void eachField(MaybeConst<Holder> auto& holder, auto field) {
  field("where", holder.where);
  field("heldMs", holder.held);
}

void eachField(MaybeConst<ClosedCounts> auto& closed, auto field) {
  field("broken", closed.broken);
  field("idle", closed.idle);
  field("expired", closed.expired);
  field("retired", closed.retired);
  field("reclaimed", closed.reclaimed);
}

void eachField(MaybeConst<PoolStats> auto& pool, auto field) {
  field("active", pool.active);
  field("idle", pool.idle);
  field("waiting", pool.waiting);
  field("maxActive", pool.maxActive);
  field("minIdle", pool.minIdle);
  field("maxIdle", pool.maxIdle);
  field("requests", pool.requests);
  field("waits", pool.waits);
  field("timeouts", pool.timeouts);
  field("created", pool.created);
  field("connectFailures", pool.connectFailures);
  field("closed", pool.closed);
  field("bad", pool.bad);
  field("overdue", pool.overdue);
  field("cacheHits", pool.cacheHits);
  field("cacheMisses", pool.cacheMisses);
  field("waitTime", pool.waitTime);
  field("connectTime", pool.connectTime);
  field("queryTime", pool.queryTime);
  field("holdTime", pool.holdTime);
  field("holders", pool.holders);
  field("cancelsRefused", pool.cancelsRefused);
  field("statementErrors", pool.statementErrors);
  field("connectProblem", pool.connectProblem);
}

void eachField(MaybeConst<NodeStatus> auto& node, auto field) {
  field("name", node.name);
  field("state", node.state);
  field("role", node.role);
  field("error", node.reason);
  field("lastError", node.lastError);
  field("url", node.url);
  field("group", node.group);
  field("weight", node.weight);
  field("priority", node.priority);
  field("listed", node.listed);
  field("latencyMs", node.latency);
  field("lagMs", node.lag);
  field("whyNoLag", node.whyNoLag);
  field("failures", node.failures);
  field("pool", node.pool);
  field("cluster", node.cluster);
  field("outlier", node.outlier);
  field("timesOutlier", node.timesOutlier);
  field("lastErrorAgeMs", node.lastErrorAge);
  field("whyCommitsStall", node.whyCommitsStall);
  field("whyNotReplicating", node.whyNotReplicating);
}

void eachField(MaybeConst<ClusterStatus> auto& cluster, auto field) {
  field("name", cluster.name);
  field("primary", cluster.primary);
  field("whyNoPrimary", cluster.whyNoPrimary);
  field("failovers", cluster.failovers);
}

void eachField(MaybeConst<ReadsOnPrimary> auto& reads, auto field) {
  field("behind", reads.behind);
  field("noPosition", reads.noPosition);
  field("noReplica", reads.noReplica);
}

void eachField(MaybeConst<Status> auto& status, auto field) {
  field("nodes", status.nodes);
  field("primary", status.primary);
  field("whyNoPrimary", status.whyNoPrimary);
  field("failovers", status.failovers);
  field("readRetries", status.readRetries);
  field("writeRetries", status.writeRetries);
  field("unavailable", status.unavailable);
  field("unknownOutcomes", status.unknownOutcomes);
  field("shed", status.shed);
  field("hedges", status.hedges);
  field("hedgesWon", status.hedgesWon);
  field("hedgesRefused", status.hedgesRefused);
  field("retriesRefused", status.retriesRefused);
  field("eventsDropped", status.eventsDropped);
  field("asyncWaiting", status.asyncWaiting);
  field("clusters", status.clusters);
  field("readsWaited", status.readsWaited);
  field("readsOnPrimary", status.readsOnPrimary);
  field("readsUnproven", status.readsUnproven);
  field("lostWrites", status.lostWrites);
}

void eachField(MaybeConst<EventRecord> auto& event, auto field) {
  field("sequence", event.sequence);
  field("time", event.time);
  field("severity", event.severity);
  field("kind", event.kind);
  field("node", event.node);
  field("message", event.message);
}

void eachField(MaybeConst<LatencyBucket> auto& bucket, auto field) {
  field("underMs", bucket.under);
  field("calls", bucket.calls);
}

void eachField(MaybeConst<StatementStats> auto& stats, auto field) {
  field("sql", stats.sql);
  field("node", stats.node);
  field("where", stats.where);
  field("calls", stats.calls);
  field("errors", stats.errors);
  field("hedges", stats.hedges);
  field("totalMs", stats.total);
  field("medianMs", stats.median);
  field("p99Ms", stats.p99);
  field("buckets", stats.buckets);
}

void eachField(MaybeConst<Blocker> auto& blocker, auto field) {
  field("session", blocker.session);
  field("blocks", blocker.blocks);
  field("owner", blocker.owner);
  field("activity", blocker.activity);
  field("where", blocker.where);
}

void eachField(MaybeConst<RunningCall> auto& call, auto field) {
  field("sql", call.sql);
  field("node", call.node);
  field("where", call.where);
  field("phase", call.phase);
  field("ageMs", call.age);
  field("whyHere", call.whyHere);
  field("session", call.session);
  field("activity", call.activity);
  field("blockers", call.blockers);
}

void eachField(MaybeConst<NodeNote> auto& note, auto field) {
  field("node", note.node);
  field("message", note.message);
}

void eachField(MaybeConst<Activity> auto& activity, auto field) {
  field("look", activity.look);
  field("pending", activity.pending);
  field("statements", activity.statements);
  field("running", activity.running);
  field("notes", activity.notes);
}

void eachField(MaybeConst<Refusal> auto& refusal, auto field) {
  field("code", refusal.code);
  field("message", refusal.message);
}

void eachField(MaybeConst<Reply> auto& reply, auto field) {
  field("instance", reply.instance);
  field("error", reply.refusal);
  field("status", reply.status);
  field("events", reply.events);
  field("node", reply.node);
  field("activity", reply.activity);
}

/// Turns values into JSON. Empty text and an absent value are both null.
struct ReplyWriter {
  static ReplyJson write(const std::string& text) {
    return text.empty() ? ReplyJson() : ReplyJson(text);
  }
  static ReplyJson write(Duration duration) { return Milliseconds{duration}.count(); }
  static ReplyJson write(NodeState state) { return toString(state); }
  static ReplyJson write(Role role) { return roleName(role); }

  template <class Item>
  static ReplyJson write(const std::optional<Item>& item) {
    return item ? write(*item) : ReplyJson();
  }

  template <class Item>
  static ReplyJson write(const std::vector<Item>& items) {
    auto array = ReplyJson::array();
    for (const Item& item : items) array.push_back(write(item));
    return array;
  }

  template <class Item>
  static ReplyJson write(const Item& item) {
    if constexpr (std::is_constructible_v<ReplyJson, Item>) {
      return item;
    } else {
      auto object = ReplyJson::object();
      eachField(item, [&](const char* name, const auto& value) { object[name] = write(value); });
      return object;
    }
  }
};

/// The reverse. A field that is null or missing keeps its default.
struct ReplyReader {
  static void read(const ReplyJson& json, Duration& duration) {
    constexpr double kLongest = 1e12;  // Milliseconds that still fit a Duration.
    const Milliseconds stated{std::clamp(json.get<double>(), 0.0, kLongest)};
    duration = std::chrono::round<Duration>(stated);
  }

  static void read(const ReplyJson& json, NodeState& state) {
    using enum NodeState;
    for (const NodeState known : {up, suspect, down, draining})
      if (json.get<std::string>() == toString(known)) state = known;
  }

  static void read(const ReplyJson& json, Role& role) {
    for (const Role known : {Role::primary, Role::replica})
      if (json.get<std::string>() == roleName(known)) role = known;
  }

  template <class Item>
  static void read(const ReplyJson& json, std::optional<Item>& item) {
    item = Item{};
    read(json, *item);
  }

  template <class Item>
  static void read(const ReplyJson& json, std::vector<Item>& items) {
    for (const ReplyJson& element : json) read(element, items.emplace_back());
  }

  template <class Item>
  static void read(const ReplyJson& json, Item& item) {
    if constexpr (std::is_constructible_v<ReplyJson, Item>) {
      json.get_to(item);
    } else {
      eachField(item, [&json](const char* name, auto& value) {
        if (json.contains(name) && !json[name].is_null()) read(json[name], value);
      });
    }
  }
};

/// ASCII only, so that no text in it can steer a terminal.
std::string oneLine(const ReplyJson& json) {
  return json.dump(-1, ' ', true, ReplyJson::error_handler_t::replace);
}

}  // namespace

EventRecord toRecord(const Event& event) {
  const auto second = std::chrono::floor<std::chrono::seconds>(event.time);
  const auto fraction = std::chrono::floor<std::chrono::milliseconds>(event.time - second);
  const std::tm utc = fmt::gmtime(std::chrono::system_clock::to_time_t(second));
  return {event.sequence,
          fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", utc, fraction.count()),
          std::string{toString(event.severity)},
          std::string{toString(event.kind)},
          event.node,
          event.message};
}

std::string encode(const Reply& reply) {
  ReplyJson json;
  json["version"] = kProtocolVersion;
  eachField(reply, [&json](const char* name, const auto& value) {
    if (auto part = ReplyWriter::write(value); !part.is_null()) json[name] = std::move(part);
  });
  return oneLine(json);
}

Reply parseReply(std::string_view text) try {
  const auto json = ReplyJson::parse(text);
  if (json.at("version") != kProtocolVersion)
    throw Error{"the application speaks another version of the protocol; use its own hads command"};
  Reply reply;
  ReplyReader::read(json, reply);
  return reply;
} catch (const ReplyJson::exception&) {
  throw Error{"the answer is not from a hads control channel; check the endpoint"};
}

std::string encode(const Status& status) { return oneLine(ReplyWriter::write(status)); }

std::string encode(const EventRecord& event) { return oneLine(ReplyWriter::write(event)); }

std::string encode(const Activity& activity) { return oneLine(ReplyWriter::write(activity)); }

std::string_view roleName(Role role) {
  return role == Role::automatic ? "unknown" : toString(role);
}

}  // namespace hads::detail::control
