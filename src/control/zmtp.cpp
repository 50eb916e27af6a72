#include "control/zmtp.hpp"

#include <cstdint>
#include <utility>

namespace hads::detail::control {
namespace {

using namespace std::string_view_literals;

constexpr unsigned kMoreFlag = 1;
constexpr unsigned kLongFlag = 2;
constexpr unsigned kCommandFlag = 4;

/// A greeting is a signature, the version, the name of the security mechanism, and zeros.
constexpr std::string_view kGreeting = "\xFF\0\0\0\0\0\0\0\0\x7F\3\1NULL\0"sv;
constexpr std::size_t kGreetingBytes = 64;
constexpr std::size_t kVersionAt = 10;
constexpr std::size_t kMechanismAt = 12;

// In a command, a name follows its length in one byte, and a value follows its length in four.
constexpr std::string_view kReady = "\5READY";
constexpr std::string_view kSocketType = "\13Socket-Type\0\0\0\6ROUTER"sv;
constexpr std::string_view kPing = "\4PING";
constexpr std::string_view kPong = "\4PONG";

std::string encodeFrame(unsigned flags, std::string_view body) {
  const bool isLong = body.size() > 255;
  std::string bytes(1, static_cast<char>(isLong ? flags | kLongFlag : flags));
  for (int shift = isLong ? 56 : 0; shift >= 0; shift -= 8)
    bytes += static_cast<char>(std::uint64_t{body.size()} >> shift);
  return bytes.append(body);
}

}  // namespace

ZmtpConnection::ZmtpConnection() {
  std::string greeting{kGreeting};
  greeting.resize(kGreetingBytes);
  enqueue(std::move(greeting));
}

std::optional<Frames> ZmtpConnection::nextMessage() {
  if (state_ == State::awaitsGreeting) takeGreeting();
  while (state_ == State::awaitsReady || state_ == State::open) {
    std::optional<Frame> frame = takeFrame();
    if (!frame) break;
    if ((frame->flags & kCommandFlag) != 0) {
      obey(frame->body);
    } else if (state_ != State::open) {
      state_ = State::failed;
    } else {
      if (message_.size() < kFramesKept) message_.push_back(std::move(frame->body));
      if ((frame->flags & kMoreFlag) == 0) return std::exchange(message_, {});
    }
  }
  return std::nullopt;
}

void ZmtpConnection::takeGreeting() {
  if (input_.size() < kGreetingBytes) return;
  const bool understood =
      input_.front() == kGreeting.front() && input_[kVersionAt] >= kGreeting[kVersionAt] &&
      std::string_view{input_}.substr(kMechanismAt).starts_with(kGreeting.substr(kMechanismAt));
  input_.erase(0, kGreetingBytes);
  state_ = understood ? State::awaitsReady : State::failed;
}

std::optional<ZmtpConnection::Frame> ZmtpConnection::takeFrame() {
  if (input_.empty()) return std::nullopt;
  const unsigned flags = static_cast<unsigned char>(input_.front());
  const std::size_t header = (flags & kLongFlag) != 0 ? 9 : 2;
  if (input_.size() < header) return std::nullopt;
  std::uint64_t size = 0;
  for (std::size_t i = 1; i < header; ++i)
    size = size << 8U | static_cast<unsigned char>(input_[i]);
  if (size > kMaxFrameBytes) state_ = State::failed;
  if (failed() || input_.size() < header + size) return std::nullopt;
  Frame frame{flags, input_.substr(header, size)};
  input_.erase(0, header + size);
  return frame;
}

void ZmtpConnection::obey(std::string_view command) {
  // A PING has two bytes of time to live, and then up to 16 that the PONG repeats.
  constexpr std::size_t kEchoAt = kPing.size() + 2;
  if (state_ == State::awaitsReady) {
    state_ = command.starts_with(kReady) ? State::open : State::failed;
    enqueue(encodeFrame(kCommandFlag, std::string{kReady}.append(kSocketType)));
  } else if (command.starts_with(kPing) && command.size() >= kEchoAt && output_.empty()) {
    // Any traffic shows that we are alive. More PONGs would fill the queue and crowd out a reply.
    enqueue(encodeFrame(kCommandFlag, std::string{kPong}.append(command.substr(kEchoAt, 16))));
  }
}

void ZmtpConnection::send(const Frames& message) {
  std::string bytes;
  for (const std::string& frame : message)
    bytes += encodeFrame(&frame == &message.back() ? 0 : kMoreFlag, frame);
  enqueue(std::move(bytes));
}

void ZmtpConnection::enqueue(std::string bytes) {
  if (std::cmp_less(output_.size(), kQueueLength)) output_.push_back(std::move(bytes));
}

std::string_view ZmtpConnection::output() const {
  return output_.empty() ? std::string_view{} : std::string_view{output_.front()}.substr(written_);
}

void ZmtpConnection::markWritten(std::size_t count) {
  written_ += count;
  if (written_ < output_.front().size()) return;
  output_.pop_front();
  written_ = 0;
}

}  // namespace hads::detail::control
