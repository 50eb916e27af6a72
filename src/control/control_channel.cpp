#include "control/control_channel.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <map>
#include <optional>
#include <random>
#include <thread>
#include <vector>
#include <zmq.hpp>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "control/keys.hpp"
#include "control/responder.hpp"
#include "control/unix_socket.hpp"
#include "runtime/thread.hpp"

namespace hads::detail::control {
namespace {

/// A client that sends a larger frame is disconnected before the frame is read.
constexpr std::int64_t kMaxFrameBytes = 64 * 1024L;
/// Messages queued each way for one client. Further requests wait; further replies are dropped.
constexpr int kQueueLength = 8;
constexpr int kRequestsPerSecond = 50;
/// After each message the thread rests this many times as long as it worked, which bounds what a
/// flood costs the application.
constexpr int kRestPerWork = 9;
constexpr std::chrono::milliseconds kShortestRest{2};
constexpr std::chrono::milliseconds kLongestRest{200};
constexpr std::chrono::seconds kRefusalReportInterval{10};

using Report = std::function<void(Severity, std::string)>;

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

Duration threadTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
}

/// The first frames of the next message. The others are discarded.
std::vector<std::string> receiveFrames(zmq::socket_t& socket, std::size_t most) {
  std::vector<std::string> frames;
  zmq::message_t frame;
  while (socket.recv(frame, zmq::recv_flags::dontwait)) {
    if (frames.size() < most) frames.push_back(frame.to_string());
    if (!frame.more()) break;
  }
  return frames;
}

void sendFrames(zmq::socket_t& socket, const std::vector<std::string>& frames) {
  for (const std::string& frame : frames) {
    const auto more = &frame == &frames.back() ? zmq::send_flags::none : zmq::send_flags::sndmore;
    if (!socket.send(zmq::buffer(frame), more | zmq::send_flags::dontwait)) return;
  }
}

std::vector<std::string> parseAllowedKeys(const std::vector<std::string>& texts) {
  std::vector<std::string> keys;
  for (const std::string& text : texts) {
    auto key = parseKey(text);
    if (!key)
      throw ConfigError{
          fmt::format("allowed control key number {} is not a public key: that is the 64 "
                      "hexadecimal digits which `hads keygen` prints",
                      keys.size() + 1)};
    keys.push_back(std::move(*key));
  }
  return keys;
}

class ZeroMqChannel final : public ControlChannel {
 public:
  ZeroMqChannel(HighAvailableDataSource& source, const ControlConfig& config, Report report)
      : source_{source}, report_{std::move(report)} {
    // Bound first: without a handler, CURVE admits any client that knows the server's key.
    admissions_.set(zmq::sockopt::linger, 0);
    admissions_.bind("inproc://zeromq.zap.01");

    requests_.set(zmq::sockopt::linger, 0);
    requests_.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes);
    requests_.set(zmq::sockopt::rcvhwm, kQueueLength);
    requests_.set(zmq::sockopt::sndhwm, kQueueLength);
    requests_.set(zmq::sockopt::handshake_ivl, 5000);
    if (const auto path = socketPath(config.endpoint))
      listenOnFile(config.endpoint, *path);
    else
      listenOnNetwork(config);
    thread_ = startThread("hads-control", [this] { serve(); });
  }

  ~ZeroMqChannel() override {
    context_.shutdown();
    thread_.join();
  }

 private:
  void listenOnFile(const std::string& endpoint, const std::string& path) {
    Descriptor& listener = file_.emplace(path).listener();
    requests_.set(zmq::sockopt::use_fd, listener.get());
    requests_.bind(endpoint);
    listener.release();  // ZeroMQ closes it from here on.
  }

  void listenOnNetwork(const ControlConfig& config) {
    allowedKeys_ = parseAllowedKeys(config.allowedKeys);
    requests_.set(zmq::sockopt::curve_server, true);
    requests_.set(zmq::sockopt::curve_secretkey, readKeyFile(config.keyFile).secretKey);
    requests_.set(zmq::sockopt::zap_domain, "hads");
    requests_.set(zmq::sockopt::ipv6, config.endpoint.starts_with("tcp://["));
    requests_.bind(config.endpoint);
  }

  void serve() noexcept {
    while (true) {
      Duration work{};
      try {
        work = serveNext();
      } catch (const zmq::error_t& error) {
        if (error.num() == ETERM) return;
        if (error.num() != EINTR) reportSeldom(Severity::error, error.what());
      } catch (const std::exception& error) {
        reportSeldom(Severity::error, error.what());
      }
      std::this_thread::sleep_for(
          std::clamp<Duration>(work * kRestPerWork, kShortestRest, kLongestRest));
    }
  }

  /// Returns the processor time that it took.
  Duration serveNext() {
    std::array<zmq::pollitem_t, 2> sockets{
        {{admissions_.handle(), 0, ZMQ_POLLIN, 0}, {requests_.handle(), 0, ZMQ_POLLIN, 0}}};
    zmq::poll(sockets);
    const Duration start = threadTime();
    if (sockets[0].revents != 0) decideAdmission();
    if (sockets[1].revents != 0) answerRequest();
    return threadTime() - start;
  }

  /// ZAP, ZeroMQ's RFC 27: version, id, domain, address, identity, mechanism, key.
  void decideAdmission() {
    auto asked = receiveFrames(admissions_, 7);
    if (asked.empty()) return;
    asked.resize(7);
    const bool allowed =
        asked[5] == "CURVE" && std::ranges::find(allowedKeys_, asked[6]) != allowedKeys_.end();
    sendFrames(admissions_, {"1.0", asked[1], allowed ? "200" : "400", "", "", ""});
    if (!allowed)
      reportSeldom(Severity::warning,
                   fmt::format("refused a client at {}: its key {} is not an allowed one",
                               printable(asked[3]), keyText(asked[6])));
  }

  /// A message is the client's address, the empty frame that a REQ socket adds, and the request.
  void answerRequest() {
    auto frames = receiveFrames(requests_, 4);
    if (frames.size() < 2) return;
    const std::size_t envelope = frames.size() > 2 && frames[1].empty() ? 2 : 1;

    Reply reply;
    if (!rateLimit_.admits(frames[0], Clock::now()))
      reply.refusal = {"tooManyRequests",
                       fmt::format("a client may send {} requests a second", kRequestsPerSecond)};
    else if (frames.size() != envelope + 1)
      reply.refusal = {"malformed", "a request is one frame"};
    else
      reply = respond(source_, frames[envelope]);
    reply.instance = instance_;

    frames.resize(envelope);
    frames.push_back(encode(reply));
    sendFrames(requests_, frames);
  }

  /// Strangers must not be able to fill the application's log.
  void reportSeldom(Severity severity, std::string message) {
    const TimePoint now = Clock::now();
    if (now < nextReport_) return;
    nextReport_ = now + kRefusalReportInterval;
    report_(severity, std::move(message));
  }

  static std::string newInstance() {
    std::random_device random;
    return fmt::format("{:08x}{:08x}", random(), random());
  }

  HighAvailableDataSource& source_;
  Report report_;
  std::string instance_ = newInstance();
  std::vector<std::string> allowedKeys_;
  RateLimit rateLimit_;
  TimePoint nextReport_;

  zmq::context_t context_;
  zmq::socket_t admissions_{context_, zmq::socket_type::rep};
  zmq::socket_t requests_{context_, zmq::socket_type::router};
  // Removed while its socket still listens, so that no newcomer's file can be removed instead.
  std::optional<SocketFile> file_;
  std::thread thread_;
};

}  // namespace
}  // namespace hads::detail::control

namespace hads::detail {

void checkControlConfig(const ControlConfig& config) {
  if (control::socketPath(config.endpoint)) return;
  if (config.keyFile.empty() || config.allowedKeys.empty())
    throw ConfigError{
        "a tcp:// control endpoint needs hads.control.keyFile and hads.control.allowedKeys; "
        "make keys with `hads keygen FILE`, or use ipc://PATH"};
  control::parseAllowedKeys(config.allowedKeys);
  control::readKeyFile(config.keyFile);
}

std::unique_ptr<ControlChannel> openControlChannel(
    HighAvailableDataSource& source, const ControlConfig& config,
    std::function<void(Severity, std::string)> report) try {
  checkControlConfig(config);
  return std::make_unique<control::ZeroMqChannel>(source, config, std::move(report));
} catch (const zmq::error_t& error) {
  const bool badAddress = error.num() == ENODEV || error.num() == EINVAL;
  throw ConfigError{fmt::format(
      "cannot open the control endpoint {}: {}", printable(config.endpoint),
      badAddress ? "write tcp://ADDRESS:PORT, with an IP address of this host" : error.what())};
}

}  // namespace hads::detail
