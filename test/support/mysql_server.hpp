#pragma once

#include "support/database_server.hpp"

namespace hads::test {

/// MariaDB or MySQL, running once constructed, with the binary log on and name resolution off.
/// The administrator is "root". A replica is built by replaying its primary's whole binary log.
///
/// The first of these initialises Connector/C in this process, so a test of what that
/// initialisation does needs a process of its own.
class MysqlServer final : public DatabaseServer {
 public:
  /// Selects the constructor that leaves the server without data, for recloneFrom().
  struct Empty {};

  explicit MysqlServer(ServerKind kind = ServerKind::mariadb, ServerOptions options = {});
  MysqlServer(Empty, ServerKind kind, ServerOptions options);

  int userConnections() const override;
  void killUserConnections() const override;
  void follow(const DatabaseServer& primary, int viaPort = 0) override;
  void promote() override;
  void setSynchronous(bool synchronous) override;
  void pauseReplay() override;
  void resumeReplay() override;
  void catchUpWith(const DatabaseServer& primary) const override;
  std::uint64_t receivedPosition() const override;

  /// Overrides a setting from the next start on.
  void setOnRestart(std::string name, std::string value);

 private:
  std::string program() const override;
  void initialise() override;
  Argv prepareStart() override;
  void startAsCloneOf(const DatabaseServer& primary, int viaPort) override;
  Rows execute(const std::string& text, Login login) const override;

  bool isMariadb() const { return kind() == ServerKind::mariadb; }
  std::string inDialect(std::string text) const;
  Argv storageArguments() const;
  ServerSettings serverSettings() const;
  void replicateFrom(const DatabaseServer& primary, int viaPort);
  void applySynchronous() const;
  std::string replicaStatus(const std::string& column) const;

  int serverId_;
  ServerSettings overrides_;
  bool replica_ = false;
  bool synchronous_ = false;
};

}  // namespace hads::test
