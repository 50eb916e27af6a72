#include "support/mysql_server.hpp"

#include <mysql.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <mutex>
#include <stdexcept>

namespace hads::test {
namespace {

using MysqlHandle = std::unique_ptr<MYSQL, decltype(&mysql_close)>;
using MysqlResult = std::unique_ptr<MYSQL_RES, decltype(&mysql_free_result)>;

struct NamedRows {
  std::vector<std::string> columns;
  Rows rows;
};

/// A replica skips the events that carry its own id, so a re-cloned server needs a new one.
int newServerId() {
  static std::atomic<int> last{0};
  return ++last;
}

/// Connector/C would leave SIGPIPE ignored, and so hide a SIGPIPE raised by the code under test.
void initialiseConnector() {
  struct sigaction before{};
  ::sigaction(SIGPIPE, nullptr, &before);
  mysql_library_init(0, nullptr, nullptr);
  ::sigaction(SIGPIPE, &before, nullptr);
}

MysqlHandle connectToSocket(const std::string& socket, const char* user, const char* password,
                            const char* database) {
  static std::once_flag initialised;
  std::call_once(initialised, initialiseConnector);

  MysqlHandle handle{mysql_init(nullptr), mysql_close};
  const unsigned seconds = 2 * kPatience.count();
  mysql_options(handle.get(), MYSQL_OPT_CONNECT_TIMEOUT, &seconds);
  mysql_options(handle.get(), MYSQL_OPT_READ_TIMEOUT, &seconds);
  mysql_options(handle.get(), MYSQL_SET_CHARSET_NAME, "utf8mb4");
  if (mysql_real_connect(handle.get(), "localhost", user, password, database, 0, socket.c_str(),
                         CLIENT_MULTI_STATEMENTS) == nullptr) {
    throw std::runtime_error{mysql_error(handle.get()) + ("\nat: " + socket)};
  }
  return handle;
}

NamedRows namedRowsOf(MYSQL_RES* result) {
  NamedRows table;
  if (result == nullptr) return table;
  while (const auto* field = mysql_fetch_field(result)) table.columns.emplace_back(field->name);
  while (auto* const row = mysql_fetch_row(result)) {
    const auto* lengths = mysql_fetch_lengths(result);
    auto& values = table.rows.emplace_back();
    for (std::size_t column = 0; column < table.columns.size(); ++column) {
      values.emplace_back(row[column] != nullptr ? row[column] : "", lengths[column]);
    }
  }
  return table;
}

NamedRows runOnMysql(const MysqlHandle& handle, const std::string& text) {
  NamedRows last;
  int status = mysql_real_query(handle.get(), text.data(), text.size());
  while (status == 0) {
    const MysqlResult result{mysql_store_result(handle.get()), mysql_free_result};
    last = namedRowsOf(result.get());
    if (mysql_errno(handle.get()) != 0 || mysql_more_results(handle.get()) == 0) break;
    status = mysql_next_result(handle.get());
  }
  if (mysql_errno(handle.get()) != 0) {
    throw std::runtime_error{mysql_error(handle.get()) + ("\nin: " + text)};
  }
  return last;
}

std::string userThreads() {
  return std::string{" FROM information_schema.processlist WHERE user = '"} +
         DatabaseServer::kUser + "'";
}

}  // namespace

MysqlServer::MysqlServer(Empty, ServerKind kind, ServerOptions options)
    : DatabaseServer{kind, std::move(options)}, serverId_{newServerId()} {}

MysqlServer::MysqlServer(ServerKind kind, ServerOptions options)
    : MysqlServer{Empty{}, kind, std::move(options)} {
  startFresh();
}

std::string MysqlServer::program() const {
  return installPrefix(kind()) + (isMariadb() ? "/sbin/mariadbd" : "/bin/mysqld");
}

/// Replication commands and names are written here in MySQL's words; MariaDB has the older ones.
std::string MysqlServer::inDialect(std::string text) const {
  static const ServerSettings olderWords{{"REPLICATION SOURCE", "MASTER"},
                                         {"SOURCE", "MASTER"},
                                         {"Source", "Master"},
                                         {"source", "master"},
                                         {"REPLICA", "SLAVE"},
                                         {"Replica", "Slave"},
                                         {"replica", "slave"}};
  if (!isMariadb()) return text;
  for (const auto& [word, older] : olderWords) {
    for (auto at = text.find(word); at != std::string::npos; at = text.find(word)) {
      text.replace(at, word.size(), older);
    }
  }
  return text;
}

/// Small, and never synced: what a killed server has written is still in the kernel's cache.
Argv MysqlServer::storageArguments() const {
  Argv argv{"--no-defaults",
            "--datadir=" + dataDir(),
            "--tmpdir=" + home().path(),
            "--innodb-buffer-pool-size=16M",
            "--innodb-flush-method=nosync",
            "--innodb-doublewrite=OFF",
            "--innodb-use-native-aio=OFF"};
  argv.emplace_back(isMariadb() ? "--innodb-log-file-size=8M" : "--innodb-redo-log-capacity=8M");
  if (isMariadb()) argv.emplace_back("--debug-no-sync");
  return argv;
}

ServerSettings MysqlServer::serverSettings() const {
  const auto onOrOff = [](bool on) { return on ? "ON" : "OFF"; };
  ServerSettings settings{{"bind_address", host()},
                          {"port", std::to_string(port())},
                          {"socket", home().file("socket")},
                          {"pid_file", home().file("pid")},
                          {"skip_name_resolve", "ON"},
                          {"performance_schema", "OFF"},
                          {"character_set_server", "utf8mb4"},
                          {"innodb_flush_log_at_trx_commit", "2"},
                          {"server_id", std::to_string(serverId_)},
                          {"log_bin", "binlog"},
                          {"sync_binlog", "0"},
                          {"binlog_format", "ROW"},
                          {"relay_log", "relay"},
                          {"relay_log_recovery", "ON"},
                          {inDialect("log_replica_updates"), "ON"},
                          {"read_only", onOrOff(replica_)}};
  if (!isMariadb()) {
    settings.insert(settings.end(), {{"mysqlx", "OFF"},
                                     {"auto_generate_certs", "OFF"},
                                     {"gtid_mode", onOrOff(options().gtid)},
                                     {"enforce_gtid_consistency", onOrOff(options().gtid)},
                                     {"replica_parallel_workers", "1"},
                                     {"plugin_load", "semisync_source.so;semisync_replica.so"}});
  }
  settings.insert(settings.end(),
                  {{inDialect("rpl_semi_sync_replica_enabled"), "ON"},
                   {inDialect("rpl_semi_sync_source_enabled"), onOrOff(synchronous_ && !replica_)},
                   {inDialect("rpl_semi_sync_source_wait_point"), "AFTER_SYNC"},
                   {inDialect("rpl_semi_sync_source_timeout"), "2000000000"}});
  if (options().tls != Tls::off) {
    settings.insert(settings.end(), {{"ssl_ca", home().file("ca.crt")},
                                     {"ssl_cert", home().file("server.crt")},
                                     {"ssl_key", home().file("server.key")}});
  } else if (!isMariadb()) {
    settings.emplace_back("tls_version", "");
  }
  settings.insert(settings.end(), options().settings.begin(), options().settings.end());
  settings.insert(settings.end(), overrides_.begin(), overrides_.end());
  return settings;
}

void MysqlServer::setOnRestart(std::string name, std::string value) {
  overrides_.emplace_back(std::move(name), std::move(value));
}

Argv MysqlServer::prepareStart() {
  auto argv = storageArguments();
  argv.insert(argv.begin(), program());
  for (const auto& [name, value] : serverSettings()) argv.push_back("--" + name + ("=" + value));
  return argv;
}

void MysqlServer::initialise() {
  auto argv = storageArguments();
  if (isMariadb()) {
    argv.insert(argv.begin(), "mariadb-install-db");
    argv.insert(argv.end(), {"--auth-root-authentication-method=normal", "--skip-test-db",
                             "--skip-name-resolve"});
  } else {
    argv.insert(argv.begin(), program());
    argv.emplace_back("--initialize-insecure");
  }
  runTool(argv);

  start();
  const auto user = std::string{kUser} + "@'%'";
  const auto password = std::string{" IDENTIFIED BY '"} + kPassword + "';";
  execute(std::string{"SET sql_log_bin = 0; DROP USER IF EXISTS root@'127.0.0.1', root@'::1';"} +
              "CREATE DATABASE " + kDatabase + ";CREATE USER " + user + password + "GRANT ALL ON " +
              kDatabase + ".* TO " + user + ";CREATE USER copier@'%'" + password +
              "GRANT REPLICATION SLAVE ON *.* TO copier@'%';" +
              (isMariadb() ? "RESET MASTER" : "RESET BINARY LOGS AND GTIDS"),
          Login::bootstrap);
  stop();
  std::filesystem::remove(dataDir() + "/auto.cnf");  // Each copy makes up its own server_uuid.
}

Rows MysqlServer::execute(const std::string& text, Login login) const {
  const bool ordinary = login == Login::ordinary;
  const auto handle =
      connectToSocket(home().file("socket"), ordinary ? kUser : "root", ordinary ? kPassword : "",
                      login == Login::bootstrap ? nullptr : kDatabase);
  return runOnMysql(handle, text).rows;
}

/// `column` is in MySQL's words.
std::string MysqlServer::replicaStatus(const std::string& column) const {
  const auto status = runOnMysql(connectToSocket(home().file("socket"), "root", "", nullptr),
                                 inDialect("SHOW REPLICA STATUS"));
  const auto found = std::ranges::find(status.columns, inDialect(column));
  expect(!status.rows.empty() && found != status.columns.end(), "report " + column);
  return status.rows[0][static_cast<std::size_t>(found - status.columns.begin())];
}

int MysqlServer::userConnections() const {
  return std::stoi(value("SELECT count(*)" + userThreads()));
}

void MysqlServer::killUserConnections() const {
  for (const auto& row : sql("SELECT id" + userThreads())) {
    const auto gone = [&] {
      return sql("SELECT 1" + userThreads() + " AND id = " + row[0]).empty();
    };
    try {
      sql("KILL " + row[0]);
    } catch (const std::runtime_error&) {
      if (!gone()) throw;
    }
    expect(eventually(gone), "end a session");
  }
}

void MysqlServer::replicateFrom(const DatabaseServer& primary, int viaPort) {
  std::string position = "SOURCE_LOG_FILE = 'binlog.000001', SOURCE_LOG_POS = 4";
  if (isMariadb()) {
    // Its binary log has both what it applied and what it wrote as a primary.
    sql("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos");
    position = "MASTER_USE_GTID = slave_pos";
  } else if (options().gtid) {
    position = "SOURCE_AUTO_POSITION = 1";
  }
  sql(inDialect("CHANGE REPLICATION SOURCE TO " + position + ", SOURCE_HOST = '" +
                (viaPort != 0 ? "127.0.0.1" : primary.host()) +
                "', SOURCE_PORT = " + std::to_string(viaPort != 0 ? viaPort : primary.port()) +
                ", SOURCE_USER = 'copier', SOURCE_PASSWORD = '" + kPassword +
                "', SOURCE_CONNECT_RETRY = 1" +
                (isMariadb() ? "" : ", SOURCE_RETRY_COUNT = 100000, GET_SOURCE_PUBLIC_KEY = 1") +
                "; START REPLICA"));
  expect(eventually([&] { return replicaStatus("Replica_IO_Running") == "Yes"; }),
         "reach its primary");
}

void MysqlServer::startAsCloneOf(const DatabaseServer& primary, int viaPort) {
  serverId_ = newServerId();
  replica_ = true;
  startFresh();
  replicateFrom(primary, viaPort);
}

void MysqlServer::follow(const DatabaseServer& primary, int viaPort) {
  if (!isMariadb() && !options().gtid) {
    throw std::logic_error{"without GTIDs, MySQL can change its primary only by recloneFrom()"};
  }
  replica_ = true;
  start();
  applySynchronous();
  sql(inDialect("SET GLOBAL read_only = ON; STOP REPLICA"));
  replicateFrom(primary, viaPort);
}

void MysqlServer::promote() {
  // In this order: MariaDB drops its relay log if it starts with both threads stopped.
  resumeReplay();
  sql(inDialect("STOP REPLICA IO_THREAD"));
  const auto applied = inDialect("SELECT SOURCE_POS_WAIT('") + replicaStatus("Source_Log_File") +
                       "', " + replicaStatus("Read_Source_Log_Pos") + ", 1) >= 0";
  // The position is never reached if the last transaction arrived only in part.
  const auto idle = [&] {
    return replicaStatus("Replica_SQL_Running_State").find("has read all") != std::string::npos;
  };
  expect(eventually([&] { return value(applied) == "1" || idle(); }), "apply its relay log");

  sql(inDialect("STOP REPLICA; RESET REPLICA ALL"));
  replica_ = false;
  applySynchronous();
  sql("SET GLOBAL read_only = OFF");
}

void MysqlServer::setSynchronous(bool synchronous) {
  synchronous_ = synchronous;
  applySynchronous();
}

// Never on a replica, where it would hold up the thread that applies changes.
void MysqlServer::applySynchronous() const {
  sql(inDialect("SET GLOBAL rpl_semi_sync_source_enabled = ") +
      (synchronous_ && !replica_ ? "ON" : "OFF"));
}

void MysqlServer::pauseReplay() { sql(inDialect("STOP REPLICA SQL_THREAD")); }

void MysqlServer::resumeReplay() { sql(inDialect("START REPLICA SQL_THREAD")); }

void MysqlServer::catchUpWith(const DatabaseServer& primary) const {
  std::string caughtUp;
  if (isMariadb()) {
    caughtUp = "MASTER_GTID_WAIT('" + primary.value("SELECT @@gtid_binlog_pos") + "', 1) = 0";
  } else if (options().gtid) {
    caughtUp = "WAIT_FOR_EXECUTED_GTID_SET('" + primary.value("SELECT @@global.gtid_executed") +
               "', 1) = 0";
  } else {
    const auto end = primary.sql("SHOW BINARY LOG STATUS").at(0);
    caughtUp = "SOURCE_POS_WAIT('" + end[0] + "', " + end[1] + ", 1) >= 0";
  }
  expect(eventually([&] { return value("SELECT " + caughtUp) == "1"; }), "catch up");
}

std::uint64_t MysqlServer::receivedPosition() const {
  const auto file = replicaStatus("Source_Log_File");
  const auto sequence = file.empty() ? 0 : std::stoull(file.substr(file.rfind('.') + 1));
  return (sequence << 32U) + std::stoull(replicaStatus("Read_Source_Log_Pos"));
}

}  // namespace hads::test
