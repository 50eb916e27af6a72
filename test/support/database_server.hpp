#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace hads::test {

class NetworkNamespace;

/// `postgres` and `mariadb` are Debian's. The others exist when HADS_TEST_NEWEST_POSTGRES and
/// HADS_TEST_MYSQL name their installation prefixes, as `scripts/test --all-servers` arranges.
enum class ServerKind { postgres, newestPostgres, mariadb, mysql };

/// The kinds that this run has: all, those of PostgreSQL, and those of MariaDB and MySQL.
std::vector<ServerKind> serverKinds();
std::vector<ServerKind> postgresKinds();
std::vector<ServerKind> mysqlKinds();

/// The folder that holds its bin/; empty if this run lacks the kind.
std::string installPrefix(ServerKind kind);
bool isPostgres(ServerKind kind);
/// "postgres", "newest-postgres", "mariadb" or "mysql".
std::string kindName(ServerKind kind);

/// Which of certificates() the server offers. Plain connections stay allowed.
enum class Tls { off, on, wrongName };

/// Server settings by their native names, e.g. {{"max_connections", "5"}}.
using ServerSettings = std::vector<std::pair<std::string, std::string>>;

struct ServerOptions {
  ServerSettings settings{};
  Tls tls = Tls::off;
  bool gtid = true;                   ///< MySQL's gtid_mode; the others have no such switch.
  std::string address = "127.0.0.1";  ///< Any loopback address.
  const NetworkNamespace* network = nullptr;  ///< Run there, on its address, instead.
};

/// NULL reads as an empty string.
using Rows = std::vector<std::vector<std::string>>;

/// A throwaway database server. Its processes and files go with the object, or after this process
/// dies. Every call returns once it has taken effect, or throws with the server's log.
/// The const members are thread-safe; call the others from one thread at a time.
class DatabaseServer {
 public:
  /// An ordinary user, with every right in this database and none beyond it.
  static constexpr const char* kUser = "app";
  static constexpr const char* kPassword = "app-s3cret";
  static constexpr const char* kDatabase = "shop";

  virtual ~DatabaseServer() = default;
  DatabaseServer(const DatabaseServer&) = delete;
  DatabaseServer& operator=(const DatabaseServer&) = delete;

  ServerKind kind() const { return kind_; }
  const std::string& host() const { return options_.address; }
  int port() const { return port_; }
  std::string hostAndPort() const { return host() + ":" + std::to_string(port()); }

  /// E.g. postgresql://127.0.0.1:PORT/shop, without credentials. The second form is for a relay.
  std::string url() const { return url(port_, host()); }
  std::string url(int port, const std::string& host = "127.0.0.1") const;
  /// The lines NAME.url, NAME.username and NAME.password of a .properties file.
  std::string properties(const std::string& name) const { return properties(name, url()); }
  static std::string properties(const std::string& name, const std::string& url);

  /// Runs statements in kDatabase as the administrator, on a new connection over a Unix socket.
  /// Returns the last one's rows. kUser may read and write the tables made this way, but on
  /// PostgreSQL may alter or drop only those made by sqlAsUser.
  Rows sql(const std::string& text) const { return execute(text, Login::administrator); }
  Rows sqlAsUser(const std::string& text) const { return execute(text, Login::ordinary); }
  /// The first value that sql() returns.
  std::string value(const std::string& text) const;

  /// How many connections kUser has open, and a way to end them from the server's side.
  virtual int userConnections() const = 0;
  virtual void killUserConnections() const = 0;

  /// Starts it again, with the same port, data and role.
  void start();
  /// An orderly shutdown that does not wait for clients.
  void stop();
  /// Begins such a shutdown, and kills the server if it is still running after `grace`.
  void stopOrKill(std::chrono::milliseconds grace);
  /// PostgreSQL's immediate shutdown. MariaDB and MySQL have none, and crash.
  void stopImmediately();
  /// SIGKILL to all of its processes, frozen or not.
  void crash();
  /// SIGSTOP and SIGCONT to all of its processes.
  void freeze();
  void thaw();
  bool running();

  std::string log() const;

  // Replication. Replicas are read-only and asynchronous until setSynchronous(true) on their
  // primary. `viaPort`, unless 0, is a relay on 127.0.0.1 through which to reach the primary.

  /// Starts a new streaming replica of this server, caught up. By default it has the same options.
  std::unique_ptr<DatabaseServer> startReplica() const { return startReplica(options_); }
  std::unique_ptr<DatabaseServer> startReplica(const ServerOptions& options, int viaPort = 0) const;
  /// Makes this server follow `primary` with the data that it has, starting it if need be. It must
  /// hold nothing that `primary` lacks, so stop() a former primary before the promotion, or else
  /// use recloneFrom(). MySQL needs GTIDs for it.
  virtual void follow(const DatabaseServer& primary, int viaPort = 0) = 0;
  /// Throws this server's data away, in any state, and starts it as a caught-up replica.
  void recloneFrom(const DatabaseServer& primary, int viaPort = 0);
  /// Applies all that this replica has received, then makes it writable.
  virtual void promote() = 0;
  /// While this server is a primary, each commit waits, without limit, until one replica has
  /// received it. Set on a replica, it holds from its promotion.
  virtual void setSynchronous(bool synchronous) = 0;
  /// A paused replica still receives, and acknowledges, but applies nothing.
  virtual void pauseReplay() = 0;
  virtual void resumeReplay() = 0;
  /// Waits until this replica has applied all that `primary` has committed.
  virtual void catchUpWith(const DatabaseServer& primary) const = 0;
  /// Among replicas of one primary, the highest has received the most: promote that one.
  virtual std::uint64_t receivedPosition() const = 0;

 protected:
  enum class Login { administrator, ordinary, bootstrap };

  DatabaseServer(ServerKind kind, ServerOptions options);

  /// Fills the data folder from a cached template, made on first use, and starts the server.
  void startFresh();
  void copyTemplate();
  void signalAndWait(int number);
  /// Runs one of the server's tools as the server's user.
  void runTool(const Argv& argv) const;
  /// Throws, with the log, unless `happened`.
  void expect(bool happened, const std::string& what) const;

  const ServerOptions& options() const { return options_; }
  const TempDir& home() const { return home_; }
  std::string dataDir() const { return home_.file("data"); }
  Process& process();

 private:
  virtual std::string program() const = 0;
  /// Makes the template: creates the data folder, kUser and kDatabase, and leaves it stopped.
  virtual void initialise() = 0;
  /// Writes the configuration and returns the server's command line.
  virtual Argv prepareStart() = 0;
  virtual void onStarted() {}
  virtual void startAsCloneOf(const DatabaseServer& primary, int viaPort) = 0;
  virtual Rows execute(const std::string& text, Login login) const = 0;

  bool answers() const;
  void installCertificates() const;

  ServerKind kind_;
  ServerOptions options_;
  int port_;
  TempDir home_;
  std::optional<Process> process_;
};

/// Starts a server of the test's own.
std::unique_ptr<DatabaseServer> startServer(ServerKind kind, const ServerOptions& options = {});

/// One server of each kind for the whole process, started on first use. Use table names of your
/// own, and leave it running and as it was set.
DatabaseServer& sharedServer(ServerKind kind);

}  // namespace hads::test
