#pragma once

#include <chrono>
#include <memory>
#include <string>

namespace hads::test {

/// A TCP relay on loopback that injects faults. It starts out passing everything. Thread-safe;
/// each call has taken effect when it returns. It uses one thread of this process, and two
/// descriptors for each connection.
class Relay {
 public:
  /// After any fault but `cut`, nothing passes either way, not even a close. The server's end
  /// stays open, so the server keeps the session and its locks.
  enum class Fault {
    /// Both ends are reset.
    cut,
    /// Like a frozen server: the client's bytes are acknowledged, and delivered after resume().
    stall,
    /// Like a broken network: the client's packets get no TCP acknowledgement. After resume(),
    /// the connection carries on when TCP next retransmits.
    drop,
    /// Like a broken proxy: bytes are acknowledged and thrown away. resume() cuts the connection
    /// if it has lost any.
    discard,
  };
  enum class Moment {
    beforeForwarding,  ///< The server does not get the bytes.
    beforeReply,       ///< The server gets them and starts to answer; the client gets no answer.
    /// The client gets the start of the answer, which is all of a short one. With `drop`, only
    /// this moment leaves the client with bytes that are not acknowledged: its next request.
    afterReply,
  };

  explicit Relay(int targetPort, const std::string& targetHost = "127.0.0.1",
                 const std::string& listenHost = "127.0.0.1");
  ~Relay();
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  const std::string& host() const;
  int port() const;

  /// Closes the port to new connections; existing ones carry on.
  void refuse();
  /// Resets every existing connection.
  void cutAll();

  void stallAll();
  void stallExisting();
  void stallNew();
  /// Only the next connection to arrive.
  void stallNext();
  /// Only one connection. They are numbered from 0 as accepted: the latest is accepted() - 1.
  void stall(int connection);
  void cut(int connection);

  /// Every connection, and new ones until resume(). With `drop`, attempts to connect time out.
  void inflictOnAll(Fault fault);
  /// The connections that are open now, except for spared ones. New connections work.
  void inflictOnExisting(Fault fault);
  /// One connection, by its number.
  void inflict(Fault fault, int connection);
  /// From now on, inflictOnExisting() spares each connection that has sent `text` (not under TLS).
  void spareSendersOf(const std::string& text);

  /// Holds back what clients send, on all connections, so that each round trip takes this longer.
  void delayRoundTrips(std::chrono::milliseconds delay);
  /// New connections wait this long before they reach the target.
  void delayNew(std::chrono::milliseconds delay);
  /// Where new connections go.
  void retarget(int port, const std::string& host = "127.0.0.1");

  /// Once: when a client sends `text` (not under TLS), that connection suffers `fault`.
  void onClientSends(const std::string& text, Fault fault, Moment moment);
  /// Whether the fault of the last onClientSends() has struck.
  bool triggered() const;

  /// Passes everything again: ends refusal, faults and delays, and drops a trigger not yet met.
  void resume();

  int accepted() const;
  /// Connections that neither the client nor the relay has closed, now and at most.
  int open() const;
  int peakOpen() const;
  /// Bursts from client to server on all connections: one ends when the server sends something.
  int roundTrips() const;
  /// Starts to count, from zero, how often clients send `text` (not under TLS).
  void startCounting(const std::string& text);
  int counted() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace hads::test
