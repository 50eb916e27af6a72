#include "support/database_server.hpp"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <mutex>
#include <stdexcept>

#include "support/certificates.hpp"
#include "support/janitor.hpp"
#include "support/mysql_server.hpp"
#include "support/network_namespace.hpp"
#include "support/paths.hpp"
#include "support/ports.hpp"
#include "support/postgres_server.hpp"
#include "support/server_user.hpp"

namespace hads::test {
namespace {

/// Raise it when initialise() changes, so that cached templates are made again.
constexpr int kTemplateVersion = 1;

std::string prefixFrom(const char* variable) {
  const char* prefix = ::secure_getenv(variable);
  return prefix != nullptr ? prefix : "";
}

std::string templatePath(ServerKind kind, const std::string& program) {
  const auto installed = std::filesystem::last_write_time(program).time_since_epoch().count();
  return buildDir() + "/test/server-templates/" + kindName(kind) + "-" +
         std::to_string(kTemplateVersion) + "-" + std::to_string(static_cast<unsigned>(installed));
}

void saveTemplate(const std::string& dataDir, const std::string& path) {
  const auto draft = path + "." + std::to_string(::gettid());
  std::filesystem::create_directories(std::filesystem::path{path}.parent_path());
  runOrThrow({"cp", "-r", "--sparse=always", dataDir, draft});
  std::error_code anotherWasFirst;
  std::filesystem::rename(draft, path, anotherWasFirst);
  std::filesystem::remove_all(draft);
}

}  // namespace

std::string installPrefix(ServerKind kind) {
  if (kind == ServerKind::newestPostgres) return prefixFrom("HADS_TEST_NEWEST_POSTGRES");
  if (kind == ServerKind::mysql) return prefixFrom("HADS_TEST_MYSQL");
  return kind == ServerKind::postgres ? "/usr/lib/postgresql/15" : "/usr";
}

std::vector<ServerKind> serverKinds() {
  std::vector kinds{ServerKind::postgres, ServerKind::newestPostgres, ServerKind::mariadb,
                    ServerKind::mysql};
  std::erase_if(kinds, [](ServerKind kind) { return installPrefix(kind).empty(); });
  return kinds;
}

std::vector<ServerKind> postgresKinds() {
  auto kinds = serverKinds();
  std::erase_if(kinds, std::not_fn(isPostgres));
  return kinds;
}

std::vector<ServerKind> mysqlKinds() {
  auto kinds = serverKinds();
  std::erase_if(kinds, isPostgres);
  return kinds;
}

bool isPostgres(ServerKind kind) {
  return kind == ServerKind::postgres || kind == ServerKind::newestPostgres;
}

std::string kindName(ServerKind kind) {
  constexpr std::array kNames{"postgres", "newest-postgres", "mariadb", "mysql"};
  return kNames.at(static_cast<std::size_t>(kind));
}

DatabaseServer::DatabaseServer(ServerKind kind, ServerOptions options)
    : kind_{kind}, options_{std::move(options)}, port_{freePort()} {
  if (options_.network != nullptr) options_.address = options_.network->address();
  if (options_.tls != Tls::off) installCertificates();
  giveToServerUser(home_.path());
}

void DatabaseServer::installCertificates() const {
  const auto& pair = options_.tls == Tls::on ? certificates().server : certificates().wrongName;
  std::filesystem::copy(certificates().ca, home_.file("ca.crt"));
  std::filesystem::copy(pair.certificate, home_.file("server.crt"));
  std::filesystem::copy(pair.key, home_.file("server.key"));
}

std::string DatabaseServer::url(int port, const std::string& host) const {
  constexpr std::array kSchemes{"postgresql://", "postgresql://", "mariadb://", "mysql://"};
  return kSchemes.at(static_cast<std::size_t>(kind_)) + host + ":" + std::to_string(port) + "/" +
         kDatabase;
}

std::string DatabaseServer::properties(const std::string& name, const std::string& url) {
  return name + ".url=" + url + "\n" + name + ".username=" + kUser + "\n" + name +
         ".password=" + kPassword + "\n";
}

std::string DatabaseServer::value(const std::string& text) const {
  const auto rows = sql(text);
  if (rows.empty()) throw std::runtime_error{"no row from: " + text};
  return rows[0].at(0);
}

void DatabaseServer::copyTemplate() {
  const auto path = templatePath(kind_, program());
  std::filesystem::remove_all(dataDir());
  if (std::filesystem::exists(path)) {
    runOrThrow({"cp", "-r", path, dataDir()});
    giveToServerUser(dataDir());
  } else {
    // The test's own settings must not shape what other tests will copy.
    ServerOptions plain{.address = options_.address, .network = options_.network};
    std::swap(plain, options_);
    initialise();
    std::swap(plain, options_);
    saveTemplate(dataDir(), path);
  }
}

void DatabaseServer::startFresh() {
  copyTemplate();
  start();
}

void DatabaseServer::start() {
  if (running()) return;
  const auto argv = asServerUser(prepareStart());
  process_.emplace(options_.network != nullptr ? options_.network->command(argv) : argv,
                   ProcessOptions{.directory = home_.path()});
  expect(eventually([&] { return !running() || answers(); }, 4 * kPatience) && running(), "start");
  onStarted();
}

bool DatabaseServer::answers() const {
  try {
    execute("SELECT 1", Login::bootstrap);
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

void DatabaseServer::stop() { signalAndWait(isPostgres(kind_) ? SIGINT : SIGTERM); }

void DatabaseServer::stopOrKill(std::chrono::milliseconds grace) {
  process().signal(isPostgres(kind_) ? SIGINT : SIGTERM);
  if (!process().wait(grace)) crash();
}

void DatabaseServer::stopImmediately() { isPostgres(kind_) ? signalAndWait(SIGQUIT) : crash(); }

void DatabaseServer::signalAndWait(int number) {
  process().signal(number);
  thaw();
  expect(process().wait(2 * kPatience).has_value(), "stop");
}

void DatabaseServer::crash() { process().kill(); }

void DatabaseServer::freeze() { process().freeze(); }

void DatabaseServer::thaw() { process().thaw(); }

bool DatabaseServer::running() { return process_ && process_->running(); }

std::string DatabaseServer::log() const { return process_ ? process_->err() : ""; }

Process& DatabaseServer::process() {
  if (!process_) throw std::logic_error{"the server was never started"};
  return *process_;
}

void DatabaseServer::runTool(const Argv& argv) const {
  runOrThrow(asServerUser(argv), {.directory = home_.path()});
}

void DatabaseServer::expect(bool happened, const std::string& what) const {
  if (!happened) throw std::runtime_error{kindName(kind_) + " did not " + what + ":\n" + log()};
}

std::unique_ptr<DatabaseServer> DatabaseServer::startReplica(const ServerOptions& options,
                                                             int viaPort) const {
  std::unique_ptr<DatabaseServer> replica;
  if (isPostgres(kind_)) {
    replica = std::make_unique<PostgresServer>(PostgresServer::Empty{}, kind_, options);
  } else {
    replica = std::make_unique<MysqlServer>(MysqlServer::Empty{}, kind_, options);
  }
  replica->recloneFrom(*this, viaPort);
  return replica;
}

void DatabaseServer::recloneFrom(const DatabaseServer& primary, int viaPort) {
  process_.reset();
  std::filesystem::remove_all(dataDir());
  startAsCloneOf(primary, viaPort);
  catchUpWith(primary);
}

std::unique_ptr<DatabaseServer> startServer(ServerKind kind, const ServerOptions& options) {
  if (isPostgres(kind)) return std::make_unique<PostgresServer>(kind, options);
  return std::make_unique<MysqlServer>(kind, options);
}

DatabaseServer& sharedServer(ServerKind kind) {
  janitor::scratchDir();  // Made before the servers, so that it is still there when they end.
  static std::array<std::unique_ptr<DatabaseServer>, 4> servers;
  static std::mutex mutex;
  const std::scoped_lock lock{mutex};
  auto& server = servers.at(static_cast<std::size_t>(kind));
  if (!server) server = startServer(kind);
  return *server;
}

}  // namespace hads::test
