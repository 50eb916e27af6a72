#include "support/relay.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "support/ports.hpp"
#include "support/relay_link.hpp"
#include "support/tcp.hpp"

namespace hads::test {
namespace {

struct RelayTrigger {
  std::string text;
  Relay::Fault fault;
  Relay::Moment moment;
};

/// All that a relay knows and does. Only its thread touches this.
struct RelayState {
  void acceptClients() {
    while (listener) {
      const int fd = ::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC);
      if (fd < 0) return;
      RelayLink& link = links[accepted++];
      link.client.socket = Descriptor{fd, "accept"};
      link.dialAt = RelayClock::now() + dialDelay;
      if (std::exchange(stallNext, false)) link.suffer(Relay::Fault::stall);
      if (faultOnNew) link.suffer(*faultOnNew);
      peakOpen = std::max(peakOpen, open());
    }
  }

  void onClientBytes(RelayLink& link, std::string_view bytes) {
    if (!std::exchange(link.clientSpokeLast, true)) ++roundTrips;
    counted += link.countedSearch.find(countedText, bytes);
    link.spared = link.spared || link.sparedSearch.find(sparedText, bytes) > 0;
    if (!trigger) return;
    if (!trigger->text.empty() && link.triggerSearch.find(trigger->text, bytes) == 0) return;
    if (trigger->moment == Relay::Moment::beforeForwarding) {
      link.suffer(trigger->fault);
      triggered = true;
    } else {
      link.faultOnReply = trigger->fault;
      link.passesReply = trigger->moment == Relay::Moment::afterReply;
    }
    trigger.reset();
  }

  void onServerBytes(RelayLink& link) {
    link.clientSpokeLast = false;
    if (const auto fault = std::exchange(link.faultOnReply, std::nullopt)) {
      link.passesReply ? link.sufferAfterReply(*fault) : link.suffer(*fault);
      triggered = true;
    }
  }

  void serve(RelayLink& link) {
    if (link.awaitsDial() && RelayClock::now() >= link.dialAt) {
      link.server.socket = connectTo(targetHost, targetPort);
    }
    if (!link.server.read({}).empty()) onServerBytes(link);
    if (const auto bytes = link.client.read(roundTripDelay); !bytes.empty()) {
      onClientBytes(link, bytes);
    }
    link.forward();
  }

  /// Closes are seen before arrivals, so that a replaced connection does not raise peakOpen.
  void step() {
    for (auto& [number, link] : links) serve(link);
    std::erase_if(links, [](const auto& entry) { return entry.second.isOver(); });
    acceptClients();
  }

  void waitForWork(const Descriptor& wake) const {
    std::vector<pollfd> sockets{{wake.get(), POLLIN, 0}, {listener.get(), POLLIN, 0}};
    std::chrono::milliseconds timeout = std::chrono::hours{1};
    for (const auto& [number, link] : links) {
      // The timeout comes first, so that bytes which fall due in between are not missed.
      if (const auto due = link.nextDue()) {
        const auto left = std::chrono::ceil<decltype(timeout)>(*due - RelayClock::now());
        timeout = std::clamp(left, {}, timeout);
      }
      sockets.push_back(link.client.interest(!link.fault && link.server.hasOutput()));
      sockets.push_back(link.server.interest(!link.fault && link.client.hasOutput()));
    }
    ::poll(sockets.data(), sockets.size(), static_cast<int>(timeout.count()));
  }

  void inflict(Relay::Fault fault) {
    for (auto& [number, link] : links) link.suffer(fault);
  }

  void inflict(Relay::Fault fault, int connection) {
    if (const auto found = links.find(connection); found != links.end())
      found->second.suffer(fault);
  }

  int open() const {
    return static_cast<int>(std::ranges::count_if(
        links, [](const auto& entry) { return !entry.second.client.closed; }));
  }

  std::string targetHost;
  int targetPort;
  Descriptor listener;
  std::map<int, RelayLink> links{};

  std::optional<Relay::Fault> faultOnNew{};
  bool stallNext = false;
  std::chrono::milliseconds dialDelay{};
  std::chrono::milliseconds roundTripDelay{};
  std::string sparedText{};
  std::string countedText{};
  std::optional<RelayTrigger> trigger{};
  bool triggered = false;
  bool ending = false;

  int accepted = 0;
  int peakOpen = 0;
  int roundTrips = 0;
  int counted = 0;
};

}  // namespace

/// The relay's thread. Others hand it their work, so that no socket is closed under its poll().
class Relay::Loop {
 public:
  Loop(const std::string& targetHost, int targetPort, std::string listenHost)
      : host{std::move(listenHost)}, state_{targetHost, targetPort, listenOn(host, port)} {}
  ~Loop() {
    post(std::packaged_task<void()>{[this] { state_.ending = true; }});
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  void change(const std::function<void(RelayState&)>& work) {
    std::packaged_task<void()> task{[&] { work(state_); }};
    auto done = task.get_future();
    post(std::move(task));
    done.get();
  }

  int count(const std::function<int(const RelayState&)>& counter) {
    int result = 0;
    change([&](const RelayState& state) { result = counter(state); });
    return result;
  }

  const std::string host;
  const int port = freePort();

 private:
  void post(std::packaged_task<void()> task) {
    const std::scoped_lock lock{mutex_};
    tasks_.push_back(std::move(task));
    ::eventfd_write(wake_.get(), 1);
  }

  std::vector<std::packaged_task<void()>> takeTasks() {
    const std::scoped_lock lock{mutex_};
    eventfd_t posted = 0;
    if (!tasks_.empty()) ::eventfd_read(wake_.get(), &posted);
    return std::exchange(tasks_, {});
  }

  void run() {
    while (!state_.ending) {
      state_.waitForWork(wake_);
      // A task finds every connection that was made before it was posted.
      auto tasks = takeTasks();
      state_.step();
      for (auto& task : tasks) task();
      if (!tasks.empty()) state_.step();
    }
  }

  RelayState state_;
  Descriptor wake_{::eventfd(0, EFD_CLOEXEC), "eventfd"};
  std::mutex mutex_;
  std::vector<std::packaged_task<void()>> tasks_;
  std::jthread thread_{[this] { run(); }};
};

Relay::Relay(int targetPort, const std::string& targetHost, const std::string& listenHost)
    : loop_{std::make_unique<Loop>(targetHost, targetPort, listenHost)} {}

Relay::~Relay() = default;

const std::string& Relay::host() const { return loop_->host; }

int Relay::port() const { return loop_->port; }

void Relay::refuse() {
  loop_->change([](RelayState& state) { state.listener = {}; });
}

void Relay::cutAll() {
  loop_->change([](RelayState& state) { state.inflict(Fault::cut); });
}

void Relay::stallAll() { inflictOnAll(Fault::stall); }

void Relay::stallExisting() {
  loop_->change([](RelayState& state) { state.inflict(Fault::stall); });
}

void Relay::stallNew() {
  loop_->change([](RelayState& state) { state.faultOnNew = Fault::stall; });
}

void Relay::stallNext() {
  loop_->change([](RelayState& state) { state.stallNext = true; });
}

void Relay::stall(int connection) { inflict(Fault::stall, connection); }

void Relay::cut(int connection) { inflict(Fault::cut, connection); }

void Relay::inflictOnAll(Fault fault) {
  loop_->change([&](RelayState& state) {
    dropIncomingPackets(state.listener, fault == Fault::drop);
    state.faultOnNew = fault;
    state.inflict(fault);
  });
}

void Relay::inflictOnExisting(Fault fault) {
  loop_->change([&](RelayState& state) {
    for (auto& [number, link] : state.links) {
      if (!link.spared) link.suffer(fault);
    }
  });
}

void Relay::inflict(Fault fault, int connection) {
  loop_->change([&](RelayState& state) { state.inflict(fault, connection); });
}

void Relay::spareSendersOf(const std::string& text) {
  loop_->change([&](RelayState& state) { state.sparedText = text; });
}

void Relay::delayRoundTrips(std::chrono::milliseconds delay) {
  loop_->change([&](RelayState& state) { state.roundTripDelay = delay; });
}

void Relay::delayNew(std::chrono::milliseconds delay) {
  loop_->change([&](RelayState& state) { state.dialDelay = delay; });
}

void Relay::retarget(int port, const std::string& host) {
  loop_->change([&](RelayState& state) {
    state.targetHost = host;
    state.targetPort = port;
  });
}

void Relay::onClientSends(const std::string& text, Fault fault, Moment moment) {
  loop_->change([&](RelayState& state) {
    for (auto& [number, link] : state.links) link.triggerSearch = {};
    state.trigger = {text, fault, moment};
    state.triggered = false;
  });
}

void Relay::resume() {
  loop_->change([&](RelayState& state) {
    if (!state.listener) state.listener = listenOn(host(), port());
    dropIncomingPackets(state.listener, false);
    state.faultOnNew.reset();
    state.stallNext = false;
    state.dialDelay = state.roundTripDelay = {};
    state.trigger.reset();
    for (auto& [number, link] : state.links) link.resume();
  });
}

bool Relay::triggered() const { return loop_->count(&RelayState::triggered) != 0; }

int Relay::accepted() const { return loop_->count(&RelayState::accepted); }

int Relay::open() const { return loop_->count(&RelayState::open); }

int Relay::peakOpen() const { return loop_->count(&RelayState::peakOpen); }

int Relay::roundTrips() const { return loop_->count(&RelayState::roundTrips); }

void Relay::startCounting(const std::string& text) {
  loop_->change([&](RelayState& state) {
    for (auto& [number, link] : state.links) link.countedSearch = {};
    state.countedText = text;
    state.counted = 0;
  });
}

int Relay::counted() const { return loop_->count(&RelayState::counted); }

}  // namespace hads::test
