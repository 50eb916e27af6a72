#include "control/control_channel.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "control/responder.hpp"
#include "control/socket_folder.hpp"
#include "control/transport.hpp"
#include "control/unix_socket.hpp"
#include "platform/clock.hpp"
#include "platform/random.hpp"
#include "platform/thread.hpp"
#include "platform/waiting.hpp"

namespace hads::detail::control {
namespace {

constexpr int kRequestsPerSecond = 50;
/// After each message the thread rests this many times as long as it worked, which bounds what a
/// flood costs the application.
constexpr int kRestPerWork = 9;
constexpr std::chrono::milliseconds kShortestRest{2};
constexpr std::chrono::milliseconds kLongestRest{200};
constexpr std::chrono::seconds kRefusalReportInterval{10};

/// Counts each client's requests in the current second. `kShortestRest` bounds its size.
class RateLimit {
 public:
  bool admits(const std::string& client, TimePoint now) {
    if (now >= windowEnd_) {
      counts_.clear();
      windowEnd_ = now + std::chrono::seconds{1};
    }
    return ++counts_[client] <= kRequestsPerSecond;
  }

 private:
  std::map<std::string, int> counts_;
  TimePoint windowEnd_;
};

class Channel final : public ControlChannel {
 public:
  Channel(HighAvailableDataSource& source, const ControlConfig& config,
          std::shared_ptr<Runtime> runtime, std::shared_ptr<const RouteTable> table)
      : source_{source}, runtime_{std::move(runtime)}, reporter_{runtime_, std::move(table)} {
    Handlers handlers{std::bind_front(&Channel::answer, this),
                      std::bind_front(&Channel::reportSeldom, this)};
    const auto path = socketPath(withProcessId(config.endpoint));
    transport_ = path ? listenOnFile(*path, std::move(handlers))
                      : listenOnNetwork(config, std::move(handlers));
    if (path && holdsProcessId(config.endpoint)) removeStaleSockets(*path, config.endpoint);
    thread_ = Thread("hads-control", [this] { serve(); });
  }

  ~Channel() override {
    transport_->stop();
    thread_.join();
  }

 private:
  void serve() noexcept {
    while (true) {
      const Duration start = threadTime();
      try {
        if (!transport_->wait()) return;
        transport_->serve();
      } catch (const std::exception& error) {
        reportSeldom(Severity::error, error.what());
      }
      sleepFor(
          std::clamp<Duration>((threadTime() - start) * kRestPerWork, kShortestRest, kLongestRest));
    }
  }

  /// A message is the request, after the empty frame that a REQ socket adds.
  Frames answer(const std::string& client, Frames frames) {
    const std::size_t envelope = frames.size() > 1 && frames[0].empty() ? 1 : 0;

    Reply reply;
    if (!rateLimit_.admits(client, Clock::now()))
      reply.refusal = {"tooManyRequests",
                       fmt::format("a client may send {} requests a second", kRequestsPerSecond)};
    else if (frames.size() != envelope + 1)
      reply.refusal = {"malformed", "a request is one frame"};
    else
      reply = respond(source_, reporter_, frames[envelope]);
    reply.instance = instance_;

    frames.resize(envelope);
    frames.push_back(encode(reply));
    return frames;
  }

  /// Reports at most one event in each interval, so that clients cannot fill the application's log.
  void reportSeldom(Severity severity, std::string message) {
    const TimePoint now = Clock::now();
    if (now < nextReport_) return;
    nextReport_ = now + kRefusalReportInterval;
    runtime_->raise(severity, EventKind::control, {}, std::move(message));
  }

  static std::string newInstance() { return fmt::format("{:016x}", randomNumber()); }

  HighAvailableDataSource& source_;
  std::shared_ptr<Runtime> runtime_;
  ActivityReporter reporter_;
  std::string instance_ = newInstance();
  RateLimit rateLimit_;
  TimePoint nextReport_;

  std::unique_ptr<Transport> transport_;
  Thread thread_;
};

}  // namespace
}  // namespace hads::detail::control

namespace hads::detail {

void checkControlConfig(const ControlConfig& config) {
  if (!control::socketPath(control::withProcessId(config.endpoint))) control::checkKeys(config);
}

std::unique_ptr<ControlChannel> openControlChannel(HighAvailableDataSource& source,
                                                   const ControlConfig& config,
                                                   std::shared_ptr<Runtime> runtime,
                                                   std::shared_ptr<const RouteTable> table) {
  return std::make_unique<control::Channel>(source, config, std::move(runtime), std::move(table));
}

}  // namespace hads::detail
