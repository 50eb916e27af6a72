// Who may reach a control channel, and where it may be opened.

#include <doctest/doctest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "control/control_client.hpp"
#include "control/keys.hpp"
#include "integration/control/application.hpp"
#include "support/ports.hpp"
#include "support/tcp.hpp"

namespace hads::test {
namespace {

namespace fs = std::filesystem;

constexpr fs::perms kOwnerOnly = fs::perms::owner_read | fs::perms::owner_write;

/// The message with which a data source refuses this control channel.
std::string refusalTextOf(const ControlConfig& control) {
  try {
    const HighAvailableDataSource source{{.nodes = {{.name = "db", .url = "sqlite:/missing.db"}},
                                          .control = control,
                                          .hooks = {.log = nullptr}}};
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "it was accepted";
}

struct Key {
  Key(const TempDir& folder, const std::string& name) : file{folder.file(name)} {
    const RunResult made = command({"keygen", file, "--json"});
    text = Json::parse(made.out).at("publicKey");
    const std::string content = readFile(file);
    secret = content.substr(content.find("secret=") + 7, 64);
    checkOmits(made.out + made.err, secret);
  }

  std::string file;
  std::string text;
  std::string secret;
};

std::string loopbackEndpoint(int port) { return "tcp://127.0.0.1:" + std::to_string(port); }

TEST_CASE(
    "the socket file is its owner's alone whatever the umask, and goes with the application") {
  const mode_t before = umask(0);
  Application application;
  umask(before);
  CHECK(fs::is_socket(application.socket));
  CHECK(fs::status(application.socket).permissions() == kOwnerOnly);
  application.source->close();
  CHECK(!fs::exists(application.socket));
}

TEST_CASE("a live endpoint is not stolen") {
  const Application application;
  checkSays(refusalTextOf({application.endpoint}), "a running application uses it");
  checkFails(command({"load", "-c", application.file, "--sql", "SELECT 1"}), 2, "--control off");
  CHECK(command({"check", "-c", application.file}).exitCode == 0);
  CHECK(command({"query", "-c", application.file, "SELECT 1"}).exitCode == 0);
  CHECK(command({"load", "-c", application.file, "--sql", "SELECT 1", "--control", "off",
                 "--duration", "50ms"})
            .exitCode == 0);
  CHECK(Json::parse(application.steer({"status", "--json"}).out).at("nodes").size() == 2);
}

TEST_CASE("the socket of an application that crashed is taken over") {
  Application application;
  application.source.reset();
  Process crashing{
      commandLine({"load", "-c", application.file, "--sql", "SELECT 1", "--pause", "1s"})};
  REQUIRE(eventually([&] { return application.steer({"status"}).exitCode == 0; }));
  crashing.kill();
  REQUIRE(fs::is_socket(application.socket));
  checkFails(application.steer({"status"}), 1, "no application is listening");

  application.start();
  CHECK(application.steer({"status"}).exitCode == 0);
}

TEST_CASE("an endpoint never replaces a file, a link or a folder") {
  const TempDir folder;
  const std::string file = folder.write("inner/notes.txt", "keep me");
  fs::create_symlink(file, folder.file("link"));
  for (const std::string& path : {file, folder.file("link"), folder.file("inner")})
    checkSays(refusalTextOf({"ipc://" + path}), "not a socket");
  CHECK(readFile(folder.file("link")) == "keep me");
}

TEST_CASE("an endpoint that is wrong or unsafe is refused with the reason") {
  const TempDir folder;
  const Key key{folder, "app.key"};
  const int taken = freePort();
  const Descriptor listener = listenOn("127.0.0.1", taken);
  const std::string tcp = loopbackEndpoint(freePort());
  const std::vector<std::pair<ControlConfig, std::string>> cases{
      {{folder.file("hads.sock")}, "ipc://PATH"},
      {{"ipc://"}, "names no file"},
      {{"ipc://@hads"}, "open to every user"},
      {{"ipc://" + folder.file(std::string(120, 'x'))}, "too long"},
      {{"ipc://" + folder.file("missing/hads.sock")}, "create it first"},
      {{tcp}, "hads keygen"},
      {{tcp, key.file}, "allowedKeys"},
      {{tcp, key.file, {"me.key"}}, "not a public key"},
      {{tcp, folder.file("missing.key"), {key.text}}, "cannot read the key file"},
      {{tcp, folder.write("public.key", key.text), {key.text}}, "holds no secret key"},
      {{tcp, key.secret, {key.text}}, "give the path"},
      {{"tcp://127.0.0.1", key.file, {key.text}}, "tcp://ADDRESS:PORT"},
      {{"tcp://127.0.0.1:99999", key.file, {key.text}}, "tcp://ADDRESS:PORT"},
      {{loopbackEndpoint(taken), key.file, {key.text}}, "in use"},
  };
  for (const auto& [control, reason] : cases) {
    const std::string message = refusalTextOf(control);
    checkSays(message, reason);
    checkOmits(message, key.secret);
  }
}

TEST_CASE("a secret key on a commented-out line is not the file's key") {
  const TempDir folder;
  const Key old{folder, "old.key"};
  const Key current{folder, "current.key"};
  const std::string comment = "# secret=" + old.secret + "\r\n";
  const std::string both =
      folder.write("both.key", comment + "  secret=" + current.secret + "\r\n");
  CHECK(detail::control::keyText(detail::control::readKeyFile(both).publicKey) == current.text);
  CHECK_THROWS_AS(detail::control::readKeyFile(folder.write("none.key", comment)), ConfigError);
}

TEST_CASE("over TCP only a listed key is served") {
  const TempDir keys;
  const Key server{keys, "app.key"};
  const Key listed{keys, "listed.key"};
  const Key stranger{keys, "stranger.key"};
  const int port = freePort();
  const Application application{"hads.control=" + loopbackEndpoint(port) +
                                "\nhads.control.keyFile=" + server.file +
                                "\nhads.control.allowedKeys=" + server.text + ", " + listed.text};
  const auto drain = [&](const Key& client, const std::string& serverKey) {
    return application.steer({"drain", "db1", "--key", client.file, "--server-key", serverKey});
  };

  const RunResult refused = drain(stranger, server.text);
  checkFails(refused, 1, "refused your key; add " + stranger.text);
  checkFails(drain(listed, stranger.text), 1, "--server-key");
  checkFails(drain(listed, "abc"), 2, "--server-key takes");
  checkFails(application.steer({"drain", "db1"}), 2, "needs --key");
  exchangeWith(port, "GET / HTTP/1.0\r\n\r\n");
  CHECK(application.stateOf("db1") == "up");

  CHECK(drain(listed, server.text).exitCode == 0);
  CHECK(application.stateOf("db1") == "draining");

  const RunResult events =
      command(application.aimed({"events", "--once"}),
              {.environment = {"HADS_KEY=" + listed.file, "HADS_SERVER_KEY=" + server.text}});
  checkSays(events.out, "its key " + stranger.text + " is not an allowed one");
  for (const Key* key : {&server, &listed, &stranger})
    checkOmits(events.out + refused.err, key->secret);
}

/// Sets a process's soft limit on descriptors, and returns the one that it had.
rlim_t limitDescriptors(pid_t process, rlim_t most) {
  rlimit limit{};
  REQUIRE(::prlimit(process, RLIMIT_NOFILE, nullptr, &limit) == 0);
  const rlim_t before = std::exchange(limit.rlim_cur, most);
  REQUIRE(::prlimit(process, RLIMIT_NOFILE, &limit, nullptr) == 0);
  return before;
}

/// The user and system time that it has used, which are fields 14 and 15 of its `stat` file.
double processorSeconds(pid_t process) {
  std::istringstream stat{readFile("/proc/" + std::to_string(process) + "/stat")};
  const std::vector<std::string> fields{std::istream_iterator<std::string>{stat}, {}};
  return (std::stod(fields.at(13)) + std::stod(fields.at(14))) /
         static_cast<double>(::sysconf(_SC_CLK_TCK));
}

TEST_CASE("an application without a free descriptor lives and rests and then answers again") {
  const TempDir folder;
  const Key key{folder, "app.key"};
  for (const std::string& endpoint :
       {"ipc://" + folder.file("hads.sock"), loopbackEndpoint(freePort())}) {
    INFO(endpoint);
    const std::string file =
        folder.write("db.properties",
                     sqliteNode(folder, endpoint.substr(0, 3)) + "\nhads.control=" + endpoint +
                         "\nhads.control.keyFile=app.key\nhads.control.allowedKeys=" + key.text);
    Process application{commandLine({"load", "-c", file, "--sql", "SELECT 1", "--pause", "1s"})};
    const auto ask = [&](Argv arguments) {
      arguments.insert(arguments.end(),
                       {"--control", endpoint, "--key", key.file, "--server-key", key.text});
      return command(arguments);
    };
    REQUIRE(eventually([&] { return ask({"status"}).exitCode == 0; }));

    // Every descriptor below this limit is open. poll(2) refuses to watch more than the limit.
    const rlim_t usual = limitDescriptors(application.pid(), 6);
    const double before = processorSeconds(application.pid());
    checkFails(ask({"status", "--timeout", "1s"}), 1, "gave no answer");
    REQUIRE(application.running());
    CHECK(processorSeconds(application.pid()) - before < 0.4);

    limitDescriptors(application.pid(), usual);
    CHECK(eventually([&] { return ask({"status"}).exitCode == 0; }));
    checkSays(ask({"events", "--once"}).out, "cannot accept a client: Too many open files");

    limitDescriptors(application.pid(), 6);
    checkFails(ask({"status", "--timeout", "300ms"}), 1, "gave no answer");
    application.signal(SIGINT);
    CHECK(eventually([&] { return !application.running(); }));
  }
}

TEST_CASE("keygen writes a private file and overwrites none") {
  const TempDir folder;
  const Key key{folder, "app.key"};
  CHECK(fs::status(key.file).permissions() == kOwnerOnly);
  CHECK(Key{folder, "other.key"}.text != key.text);
  checkFails(command({"keygen", key.file}), 2, "exists already");
  checkSays(readFile(key.file), key.secret);
  checkFails(command({"keygen", folder.file("missing/app.key")}), 2, "cannot create");
}

TEST_CASE("with no application there, each command says so without waiting") {
  const TempDir folder;
  const Key key{folder, "me.key"};
  // Waiting for this limit would outlast the test's.
  const Argv options{"--timeout", "1h", "--key", key.file, "--server-key", key.text, "--control"};
  for (const std::string& endpoint : {"ipc://" + folder.file("none"), loopbackEndpoint(freePort())})
    for (Argv arguments : std::vector<Argv>{
             {"status"}, {"top"}, {"events"}, {"metrics"}, {"drain", "db1"}, {"resume", "db1"}}) {
      arguments.insert(arguments.end(), options.begin(), options.end());
      arguments.push_back(endpoint);
      checkFails(command(arguments), 1, "no application is listening at " + endpoint);
    }
}

TEST_CASE("a command gives up on an endpoint that stays silent") {
  static_assert(detail::control::kDefaultTimeout < std::chrono::seconds{2});
  const TempDir folder;
  const Key key{folder, "me.key"};
  const int port = freePort();
  const Descriptor silent = listenOn("127.0.0.1", port);
  checkFails(command({"status", "--control", loopbackEndpoint(port), "--key", key.file,
                      "--server-key", key.text}),
             1, "gave no answer within 1.5 s");
}

}  // namespace
}  // namespace hads::test
