// An HTTP service on Boost.Beast that keeps counters in PostgreSQL. One thread serves every client,
// since a coroutine that waits for the database holds no thread. During a failover reads and
// additions wait, and none fails or counts twice. It needs the headers of Boost 1.81 or later.
//
//     scripts/build && meson configure build -Dexamples=enabled
//     ninja -C build examples/http_service
//     build/examples/http_service 8080 postgresql://app@db1.example,db2.example/shop
//
//     curl -X POST 127.0.0.1:8080/visits     adds one
//     curl 127.0.0.1:8080/visits             reads the counter, on a replica that has that write
//     curl -X DELETE 127.0.0.1:8080/visits   removes it, in a transaction of several steps
//     curl 127.0.0.1:8080/                   streams all counters, however many there are

#include <algorithm>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <hads/asio.hpp>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using Database = hads::HighAvailableDataSource;
using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;

constexpr auto kAwait = asio::use_awaitable;
/// How long a request may wait for the database, and the service for a client.
constexpr std::chrono::seconds kTimeout{30};

Response reply(http::status status, const std::string& text) {
  Response response{status, 11, text + "\n"};
  response.set(http::field::content_type, "text/plain");
  return response;
}

asio::awaitable<Response> increment(Database& db, std::string name) {
  // This runs on a thread of hads's, while the coroutine is suspended. It has a name because g++ 12
  // destroys the captures of a lambda twice if that is written inside a `co_await` expression.
  const auto work = [name](hads::Connection& c) {
    return c.queryOne<std::int64_t>(
        "INSERT INTO counters VALUES ($1, 1) "
        "ON CONFLICT (name) DO UPDATE SET n = counters.n + 1 RETURNING n",
        name);
  };
  const hads::Options options{.timeout = kTimeout};
  const std::int64_t count = co_await hads::asyncWrite(db, work, options, kAwait);
  co_return reply(http::status::ok, std::to_string(count));
}

asio::awaitable<Response> show(Database& db, std::string name) {
  // Reads that are `Sql` values can share a round trip with others that are waiting.
  const hads::Sql query{"SELECT n FROM counters WHERE name = $1", name};
  const hads::Options options{.timeout = kTimeout};
  const hads::ResultSet rows = co_await hads::asyncRead(db, query, options, kAwait);
  co_return reply(http::status::ok, rows.empty() ? "0" : rows[0].get<std::string>(0));
}

/// Any other `co_await` could stand between the steps. Leaving early rolls the transaction back.
asio::awaitable<Response> remove(Database& db, std::string name) {
  const hads::Sql lock{"SELECT n FROM counters WHERE name = $1 FOR UPDATE", name};
  const hads::Sql erase{"DELETE FROM counters WHERE name = $1", name};
  const hads::Options options{.timeout = kTimeout};
  hads::AsyncTransaction transaction = co_await hads::asyncBegin(db, options, kAwait);
  const hads::ResultSet rows = co_await hads::asyncQuery(transaction, lock, kAwait);
  if (rows.empty()) co_return reply(http::status::not_found, "there is no such counter");
  co_await hads::asyncQuery(transaction, erase, kAwait);
  co_await hads::asyncCommit(transaction, kAwait);
  co_return reply(http::status::ok, rows[0].get<std::string>(0));
}

/// Fetches the next rows only once the client has taken the last, so memory stays flat.
asio::awaitable<void> sendAll(Database& db, boost::beast::tcp_stream& client) {
  const hads::Sql query{"SELECT name || ' ' || n FROM counters ORDER BY name"};
  const hads::Options options{.timeout = kTimeout};
  hads::AsyncStream stream = co_await hads::asyncStream(db, query, options, kAwait);

  http::response<http::empty_body> head{http::status::ok, 11};
  head.set(http::field::content_type, "text/plain");
  head.keep_alive(false);
  head.chunked(true);
  http::response_serializer<http::empty_body> serializer{head};
  client.expires_after(kTimeout);
  co_await http::async_write_header(client, serializer, kAwait);
  for (;;) {
    const hads::ResultSet rows = co_await hads::asyncFetch(stream, kAwait);
    client.expires_after(kTimeout);
    if (rows.empty()) break;
    std::string text;
    for (const hads::Row& row : rows) text += row.get<std::string>(0) + "\n";
    co_await asio::async_write(client, http::make_chunk(asio::buffer(text)), kAwait);
  }
  co_await asio::async_write(client, http::make_chunk_last(), kAwait);
}

bool namesCounter(std::string_view path) {
  const auto isLetter = [](char c) { return c >= 'a' && c <= 'z'; };
  return path.size() > 1 && path.size() <= 64 && path.front() == '/' &&
         std::ranges::all_of(path.substr(1), isLetter);
}

asio::awaitable<Response> respond(Database& db, const Request& request) {
  const std::string path{request.target()};
  if (!namesCounter(path)) co_return reply(http::status::not_found, "a name has letters a to z");
  const std::string name = path.substr(1);
  try {
    if (request.method() == http::verb::post) co_return co_await increment(db, name);
    if (request.method() == http::verb::get) co_return co_await show(db, name);
    if (request.method() == http::verb::delete_) co_return co_await remove(db, name);
  } catch (const hads::Unavailable&) {
    co_return reply(http::status::service_unavailable, "nothing was done: try again");
  } catch (const hads::Error& error) {
    std::cerr << "http_service: " << error.what() << '\n';
    co_return reply(http::status::internal_server_error, "the request failed");
  }
  co_return reply(http::status::not_implemented, "use GET, POST or DELETE");
}

/// Ends with an exception when the client leaves, is silent for too long or does not speak HTTP.
asio::awaitable<void> serve(Database& db, boost::beast::tcp_stream client) {
  boost::beast::flat_buffer buffer;
  for (bool keepAlive = true; keepAlive;) {
    Request request;
    client.expires_after(kTimeout);
    co_await http::async_read(client, buffer, request, kAwait);
    keepAlive = request.keep_alive();
    if (request.method() == http::verb::get && request.target() == "/")
      co_return co_await sendAll(db, client);

    Response response = co_await respond(db, request);
    response.version(request.version());
    response.keep_alive(keepAlive);
    response.prepare_payload();
    client.expires_after(kTimeout);
    co_await http::async_write(client, response, kAwait);
  }
}

asio::awaitable<void> acceptClients(Database& db, tcp::acceptor& acceptor) {
  for (;;) {
    tcp::socket socket = co_await acceptor.async_accept(kAwait);
    asio::co_spawn(acceptor.get_executor(), serve(db, boost::beast::tcp_stream{std::move(socket)}),
                   asio::detached);
  }
}

std::optional<std::uint16_t> parsePort(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return port;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto port = argc == 3 ? parsePort(argv[1]) : std::nullopt;
  if (!port) {
    std::cerr << "usage: http_service PORT URL\n";
    return 2;
  }
  hads::Config config = hads::Config::fromUrl(argv[2]);
  config.commitTable = "hads_commits";  // a write whose COMMIT is lost still runs exactly once

  // In this order, so that the data source ends its calls while their coroutines still exist.
  asio::io_context io;
  Database db{config};
  db.write(hads::Sql{"CREATE TABLE IF NOT EXISTS counters (name text PRIMARY KEY, n bigint)"});

  tcp::acceptor acceptor{io, {asio::ip::address_v4::loopback(), *port}};
  asio::co_spawn(io, acceptClients(db, acceptor), [](const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
  });
  asio::signal_set signals{io, SIGINT, SIGTERM};
  signals.async_wait([&io](const boost::system::error_code&, int) { io.stop(); });
  std::cout << "listening on " << acceptor.local_endpoint() << '\n' << std::flush;
  io.run();
} catch (const std::exception& error) {
  std::cerr << "http_service: " << error.what() << '\n';
  return 1;
}
