#include "cluster/monitor.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "cluster/probe_waiter.hpp"
#include "platform/thread.hpp"

namespace hads::detail {
namespace {

/// A call prompts probes from this age on, until the regular ones are quick enough for it.
constexpr Duration kSlowCall = std::chrono::milliseconds{50};
constexpr Duration kLongCall = std::chrono::seconds{1};
/// A timer that is this late shows that the whole process was held up.
constexpr Duration kLateTimer = std::chrono::milliseconds{100};
constexpr Duration kPacketsLostAfter = std::chrono::milliseconds{400};
constexpr Duration kLinkLifetime = std::chrono::minutes{1};
constexpr Duration kSpareGap = std::chrono::seconds{1};

ProbeFailure failureFor(ConnectError::Reason reason) {
  if (reason == ConnectError::Reason::unreachable) return ProbeFailure::passing;
  return reason == ConnectError::Reason::refused ? ProbeFailure::refused : ProbeFailure::permanent;
}

}  // namespace

struct Monitor::Answer {
  enum class Kind { answered, alive, failed, abandoned };

  Kind kind = Kind::abandoned;
  ServerStatus server{};
  TimePoint askedAt{};
  TimePoint answeredAt{};
  ProbeFailure failure = ProbeFailure::passing;
  std::string cause{};
};

Monitor::Monitor(std::shared_ptr<Runtime> runtime, std::string name, const HealthConfig& config,
                 Duration connectTimeout)
    : runtime_{std::move(runtime)},
      name_{std::move(name)},
      config_{config},
      probeLimit_{std::max(config.downAfter, connectTimeout)},
      health_{config} {}

template <class Event>
void Monitor::step(Event event, bool alwaysTell) {
  std::unique_lock lock{mutex_};
  if (stopping_.stop_requested()) return;
  const Verdict before = health_.verdict();
  const TimePoint now = Clock::now();
  event(now);
  announce(before.state);
  schedule(now);
  if (!alwaysTell && health_.verdict() == before) return;
  Observation observation = observe();
  const auto node = node_.lock();
  lock.unlock();
  if (node) node->observed(std::move(observation));
}

void Monitor::start(std::weak_ptr<Monitored> node) {
  step([&](TimePoint /*now*/) { node_ = std::move(node); });
}

void Monitor::stop() noexcept {
  Link link;
  Link spare;
  const std::lock_guard lock{mutex_};
  stopping_.request_stop();
  std::swap(link, link_);
  std::swap(spare, spare_);
}

void Monitor::probeNow() {
  step([this](TimePoint now) { health_.wantProbe(now); });
}

void Monitor::probeBy(TimePoint when) {
  step([&](TimePoint /*now*/) { health_.wantProbe(when); });
}

void Monitor::probeSoon() {
  step([this](TimePoint now) { health_.demandProbe(now); });
}

void Monitor::linkFailed(const std::string& cause) {
  // Publish the verdict even if another thread changed it first, so that this caller's retry sees
  // it.
  step([&](TimePoint now) { health_.linkFailed(now, cause); }, true);
}

bool Monitor::stillWaiting(TimePoint started, TimePoint now) {
  if (now - started >= kSlowCall && now - started < kLongCall) probeSoon();
  const std::lock_guard lock{mutex_};
  return !health_.downSince(started) && started > abandonedAt_;
}

void Monitor::watchLink(const std::shared_ptr<LinkWatch>& watch) {
  watches_.add(watch);
  probeSoon();
}

Verdict Monitor::verdict() const {
  const std::lock_guard lock{mutex_};
  return health_.verdict();
}

TimePoint Monitor::silentSince() const {
  const std::lock_guard lock{mutex_};
  return health_.silentSince();
}

bool Monitor::crashedSince(TimePoint when) const {
  const std::lock_guard lock{mutex_};
  return crashedAt_ >= when;
}

void Monitor::announce(NodeState before) {
  const NodeState state = health_.verdict().state;
  if (state == before) return;
  if (state == NodeState::up) {
    runtime_->raise(Severity::info, EventKind::nodeUp, name_, "up: it answered a probe");
  } else if (state == NodeState::suspect) {
    runtime_->raise(Severity::warning, EventKind::nodeSuspect, name_,
                    "suspect: " + health_.reason());
  } else {
    seen_.writableSince = kNever;
    runtime_->raise(Severity::warning, EventKind::nodeDown, name_, "down: " + health_.reason());
  }
}

void Monitor::schedule(TimePoint now) {
  if (node_.expired()) return;
  if (!probeQueued_ && health_.nextProbe() <= now) {
    probeQueued_ = true;
    runtime_->post([self = shared_from_this()] { self->probe(); });
  }
  const TimePoint due = std::min(probeQueued_ ? kNever : health_.nextProbe(), health_.nextTick());
  if (due >= timerAt_) return;
  timerAt_ = due;
  runtime_->reactor().at(due, [weak = weak_from_this(), due] {
    if (const auto self = weak.lock()) self->timerFired(due);
  });
}

bool Monitor::probeIsStarved() const {
  std::unique_lock lock{mutex_};
  const TimePoint now = Clock::now();
  // The limit is for a driver that spins and never returns.
  const bool overdue = health_.nextTick() <= now && health_.silentSince() <= now &&
                       (now - health_.silentSince()) / 4 < config_.downAfter;
  lock.unlock();
  return overdue && isRunnable(probeThread_);
}

void Monitor::timerFired(TimePoint due) {
  const bool starved = probeIsStarved();
  step([&](TimePoint now) {
    if (timerAt_ == due) timerAt_ = kNever;
    if (starved || now - due > kLateTimer) health_.excuseSilence(now);
    health_.tick(now);
  });
}

Observation Monitor::observe() {
  ++seen_.sequence;
  Observation observation = seen_;
  observation.verdict = health_.verdict();
  observation.current = seen_.current && !health_.poolerBusy();
  observation.reason = health_.reason();
  observation.lastError = health_.lastError();
  observation.lastErrorAt = health_.lastErrorAt();
  observation.latency = health_.latency().value_or(Duration::zero());
  observation.timesDown = health_.timesDown();
  observation.checkedAt = health_.checkedAt();
  return observation;
}

void Monitor::probe() {
  std::shared_ptr<Monitored> node;
  Link link;
  Link spare;
  std::optional<Duration> latency;
  probeThread_ = thisThreadNumber();
  std::optional<ServerStatus> before;
  step([&](TimePoint now) {
    node = node_.lock();
    std::swap(link, link_);
    std::swap(spare, spare_);
    latency = health_.latency();
    before = seen_.server;
    health_.probeStarted(now);
  });
  if (!node) return;
  if (spare.connection) link = std::move(spare);

  Answer answer = ask(*node, link, latency);
  TimePoint nextLook = kNever;
  if (answer.kind != Answer::Kind::answered) {
    link = {};
  } else if (before) {
    if (before->identity != answer.server.identity) node->serverReplaced();
    const bool demoted = before->writable && !answer.server.writable;
    if (demoted || answer.askedAt - link.openedAt > kLinkLifetime) resolveAgain();
    nextLook = lookAtLinks(*node, link, latency.value_or(Duration::zero()));
  }
  step(
      [&](TimePoint now) {
        probeQueued_ = false;
        std::swap(link, link_);
        record(answer, now);
        if (nextLook != kNever) health_.demandProbe(std::max(now, nextLook));
      },
      true);
}

TimePoint Monitor::lookAtLinks(Monitored& node, Link& link, Duration latency) {
  DeadlineWaiter waiter{after(Clock::now(), config_.downAfter / 2), stopping_.get_token()};
  const LinkWatches::Outcome outcome = watches_.look(*link.connection, waiter, latency, [this] {
    step([this](TimePoint now) { health_.probeProgressed(now); });
  });
  if (link.connection->broken()) link = {};
  if (outcome.suspicious) node.linkMayBeLost();
  return outcome.nextLook;
}

bool Monitor::poolerAnswers() {
  DeadlineWaiter waiter{after(Clock::now(), config_.downAfter / 2), stopping_.get_token()};
  try {
    poolerCheck_(waiter);
  } catch (...) {
    return false;
  }
  step([this](TimePoint now) { health_.poolerAnswered(now); }, true);
  return true;
}

Monitor::Answer Monitor::ask(Monitored& node, Link& link, std::optional<Duration> latency) {
  std::function<bool()> askPooler;
  if (poolerCheck_) askPooler = [this] { return poolerAnswers(); };
  // A kept link that fails proves nothing: it may have been closed for being idle. One that hangs
  // leaves time to try another before the node counts as down.
  for (bool kept = link.connection != nullptr;; kept = false) {
    ProbeWaiter waiter{{.answer = kept ? config_.downAfter / 2 : probeLimit_,
                        .packets = latency ? kPacketsLostAfter + 4 * *latency : Duration::max(),
                        .pooler = config_.suspectAfter / 4 + 2 * latency.value_or(Duration{})},
                       stopping_.get_token(),
                       askPooler};
    Answer failure{.kind = Answer::Kind::failed};
    try {
      if (!kept) link = watched(node.reconnect(waiter));
      const TimePoint askedAt = Clock::now();
      Answer answer{Answer::Kind::answered, link.connection->probe(waiter), askedAt, Clock::now()};
      poolerCheck_ = link.connection->poolerCheck();
      if (replication_.isDue(*link.connection, answer.server, answer.answeredAt)) {
        step([this](TimePoint now) { health_.probeProgressed(now); });
        replication_.look(*link.connection, answer.server, waiter);
      }
      return answer;
    } catch (const ConnectError& error) {
      failure.failure = failureFor(error.reason());
      failure.cause = error.what();
      // Busy is not dead, and neither is a server that refuses only new sessions.
      if (error.reason() == ConnectError::Reason::full ||
          (failure.failure == ProbeFailure::permanent && node.hasConnections())) {
        failure.kind = Answer::Kind::alive;
      }
    } catch (...) {
      failure.cause = describe(std::current_exception());
    }
    if (waiter.gaveUp()) return {};
    if (!kept) return failure;
    link = {};
  }
}

Monitor::Link Monitor::watched(std::unique_ptr<DriverConnection> connection) {
  auto watch = runtime_->reactor().watch(connection->socket(), [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->probeSoon();
  });
  return {std::move(connection), std::move(watch), Clock::now()};
}

void Monitor::record(Answer& answer, TimePoint now) {
  switch (answer.kind) {
    case Answer::Kind::abandoned:
      health_.probeAbandoned(now);
      break;
    case Answer::Kind::failed:
      crashedAt_ = now;
      health_.probeFailed(now, answer.failure, std::move(answer.cause));
      break;
    case Answer::Kind::alive:
      seen_.current = false;
      seen_.whyNotCurrent = std::move(answer.cause);
      health_.probeAnswered(now, std::nullopt);
      break;
    case Answer::Kind::answered:
      if (seen_.server && seen_.server->identity != answer.server.identity) {
        crashedAt_ = now;
        if (health_.verdict().silent) abandonedAt_ = now;
      }
      seen_.current = true;
      seen_.whyNotCurrent.clear();
      seen_.writableSince = answer.server.writable ? std::min(seen_.writableSince, now) : kNever;
      seen_.server = std::move(answer.server);
      seen_.askedAt = answer.askedAt;
      seen_.answeredAt = now;
      health_.probeAnswered(now, answer.answeredAt - answer.askedAt);
  }
}

void Monitor::resolveAgain() {
  step([this](TimePoint now) {
    if (openingSpare_ || now < spareTriedAt_ + kSpareGap || !health_.verdict().answering) return;
    openingSpare_ = true;
    // Apart from the probes, so that a slow name server does not pass for a silent node.
    runtime_->post([self = shared_from_this()] { self->openSpare(); });
  });
}

void Monitor::openSpare() {
  Link spare;
  DeadlineWaiter waiter{after(Clock::now(), probeLimit_), stopping_.get_token()};
  try {
    const auto node = node_.lock();
    if (node && waiter.keepGoing()) spare = watched(node->connect(waiter));
  } catch (const ConnectError&) {
    // The link that we have goes on answering for the node.
    spare = {};
  }
  step([&](TimePoint now) {
    openingSpare_ = false;
    spareTriedAt_ = now;
    if (!spare.connection) {
      link_.openedAt = now;
      return;
    }
    std::swap(spare, spare_);
    health_.wantProbe(now);
  });
}

}  // namespace hads::detail
