#include "drivers/postgresql/target.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <memory>
#include <utility>

#include "base/ascii.hpp"

namespace hads::detail::pg {
namespace {

// Names are compared in lower case, so that `sslMode` is not skipped as unknown.

/// Parameters that tune the Java driver, or that choose among hosts, which hads does itself.
constexpr std::string_view kSkipped =
    "adaptivefetch adaptivefetchmaximum adaptivefetchminimum allowencodingchanges "
    "assumeminserverversion autosave binarytransfer binarytransferdisable binarytransferenable "
    "cancelsignaltimeout characterencoding charset cleanupsavepoints databasemetadatacachefields "
    "databasemetadatacachefieldsmib defaultrowfetchsize disablecolumnsanitiser "
    "escapesyntaxcallmode groupstartupparameters gsslib gssresponsetimeout gssusedefaultcreds "
    "hideunprivilegedobjects hostrecheckseconds jaasapplicationname jaaslogin load_balance_hosts "
    "loadbalancehosts loggerfile loggerlevel loglevel logservererrordetail logunclosedconnections "
    "maxresultbuffer preferquerymode preparedstatementcachesizemib protocolversion "
    "quotereturningidentifiers "
    "receivebuffersize rewritebatchedinserts sendbuffersize sslresponsetimeout sspiserviceclass "
    "stringtype target_session_attrs targetservertype tcpnodelay unknownlength usespnego "
    "useunicode xmlfactoryfactory";

/// The libpq keywords that name no file and no other address, and pass nothing on to the server.
constexpr std::string_view kSafeFromRemote =
    "application_name channel_binding fallback_application_name keepalives keepalives_count "
    "keepalives_idle keepalives_interval require_auth ssl_max_protocol_version "
    "ssl_min_protocol_version sslmode sslnegotiation sslsni tcp_user_timeout";

constexpr std::string_view kPathKeywords = "passfile sslcert sslcrl sslcrldir sslkey sslrootcert";
constexpr std::string_view kCountKeywords =
    "keepalives keepalives_count keepalives_idle keepalives_interval port tcp_user_timeout";

using TextPair = std::pair<std::string_view, std::string_view>;

/// The Java driver's names for libpq's keywords.
constexpr auto kJdbcNames = std::to_array<TextPair>({
    {"applicationname", "application_name"},
    {"channelbinding", "channel_binding"},
    {"kerberosservername", "krbsrvname"},
    {"pgdbname", "dbname"},
    {"pghost", "host"},
    {"pgport", "port"},
    {"requireauth", "require_auth"},
});

/// The values that a parameter may have. The Java driver takes them in any case, and libpq does
/// not.
constexpr auto kChoices = std::to_array<TextPair>({
    {"channel_binding", "disable prefer require"},
    {"gssencmode", "disable allow prefer require"},
    {"sslmode", "disable allow prefer require verify-ca verify-full"},
    {"sslnegotiation", "postgres direct"},
});

/// Values that ask for what libpq does anyway. It, or its older versions, would refuse them.
constexpr auto kDefaults = std::to_array<TextPair>({
    {"authenticationpluginclassname", ""},
    {"replication", "false"},
    {"socketfactory", ""},
    {"socketfactoryarg", ""},
    {"sslfactory", ""},
    {"sslfactoryarg", ""},
    {"sslhostnameverifier", ""},
    {"sslhostnameverifier", "org.postgresql.ssl.pgjdbchostnameverifier"},
    {"sslpasswordcallback", ""},
});

bool isListed(std::string_view word, std::string_view list) {
  while (!list.empty()) {
    if (ascii::takeUntil(list, ' ') == word) return true;
  }
  return false;
}

bool libpqKnows(std::string_view keyword) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> all{
      PQconninfoParse("", nullptr), PQconninfoFree};
  if (!all) throw std::bad_alloc{};
  for (const PQconninfoOption* option = all.get(); option->keyword != nullptr; ++option) {
    if (keyword == option->keyword) return true;
  }
  return false;
}

bool soundsProtective(std::string_view name) {
  constexpr std::array kSigns{"ssl", "tls", "cert", "encrypt", "trust", "socketfactory", "auth"};
  return std::ranges::any_of(kSigns,
                             [name](const char* sign) { return ascii::contains(name, sign); });
}

struct Parameter {
  std::string_view written;
  std::string name;
  std::string value;

  [[noreturn]] void refuse(std::string_view cause) const {
    throw ConfigError{fmt::format("the parameter '{}' {}", written, cause)};
  }

  bool flag() const {
    const std::string word = ascii::lower(value);
    if (!word.empty() && !isListed(word, "true false")) refuse("must be true or false");
    return word != "false";
  }

  template <class Number>
  Number number(Number least, Number most) const {
    Number parsed{};
    const char* const last = value.data() + value.size();
    const auto [end, error] = std::from_chars(value.data(), last, parsed);
    const bool inRange = parsed >= least && parsed <= most;
    if (error != std::errc{} || end != last || !inRange) {
      refuse(fmt::format("must be a number from {} to {}", least, most));
    }
    return parsed;
  }

  /// Checks the value of a parameter that has a list of choices, and puts it in lower case.
  void normaliseChoice() {
    for (const auto& [known, choices] : kChoices) {
      if (name != known) continue;
      value = ascii::lower(value);
      if (isListed(value, choices)) return;
      refuse(fmt::format("must be one of {}", fmt::join(ascii::words(choices), ", ")));
    }
  }

  bool asksForDefault() const {
    const std::string lower = ascii::lower(value);
    return std::ranges::find(kDefaults, TextPair{name, lower}) != kDefaults.end();
  }

  /// Zero stands for no limit of the URL's own.
  std::optional<Duration> seconds() const {
    const std::chrono::duration<double> span{number(0.0, 2'147'484.0)};
    if (span.count() == 0) return std::nullopt;
    return std::chrono::ceil<std::chrono::milliseconds>(span);
  }
};

class Translator {
 public:
  explicit Translator(const Endpoint& endpoint) : endpoint_{endpoint} {}

  Target run() && {
    setUnlessEmpty("host", endpoint_.host.empty() ? defaultHost() : endpoint_.host);
    setUnlessEmpty("port", endpoint_.port ? std::to_string(*endpoint_.port) : "");
    setUnlessEmpty("dbname", endpoint_.database);
    setUnlessEmpty("user", endpoint_.username);
    setUnlessEmpty("password", endpoint_.password);
    for (const auto& [name, value] : endpoint_.parameters) add({name, ascii::lower(name), value});
    target_.keywords["client_encoding"] = "UTF8";
    target_.currentCredentials = endpoint_.currentCredentials;
    if (loginTimeout_) target_.report.connectTimeout = loginTimeout_;
    if (queryTimeout_) {
      target_.report.queryTimeout =
          std::min(*queryTimeout_, target_.report.queryTimeout.value_or(Duration::max()));
    }
    target_.readOnly &= !ignoresReadOnly_;
    chooseTlsMode();
    if (endpoint_.remote) confineRemote();
    return std::move(target_);
  }

 private:
  void setUnlessEmpty(const std::string& keyword, std::string value) {
    if (!value.empty()) target_.keywords[keyword] = std::move(value);
  }

  /// libpq would find `PGHOST` by itself, and then block while it looked the name up.
  std::string defaultHost() const {
    if (endpoint_.remote) return {};
    if (endpoint_.jdbc) return "localhost";
    const char* const inherited = secure_getenv("PGHOST");
    return inherited != nullptr ? inherited : "";
  }

  bool usesUnixSocket() const { return target_["host"].find_first_of("/@") == 0; }

  void add(Parameter parameter) {
    if (ascii::contains(parameter.value, {"\0", 1})) parameter.refuse("has a NUL character");
    for (const auto& [jdbc, native] : kJdbcNames) {
      if (parameter.name == jdbc) parameter.name = native;
    }
    parameter.normaliseChoice();
    if (parameter.asksForDefault() || addOwn(parameter) || addJdbcOnly(parameter)) return;
    if (!isListed(parameter.name, kSkipped)) {
      if (libpqKnows(parameter.name)) {
        addKeyword(parameter);
        return;
      }
      if (soundsProtective(parameter.name)) {
        parameter.refuse("may be meant to protect the connection, and libpq cannot honour it");
      }
      // The Java driver ignores what it does not know; libpq does not.
      if (!endpoint_.jdbc) parameter.refuse("is unknown to libpq");
    }
    target_.report.skipped.emplace_back(parameter.written);
  }

  /// False unless hads itself gives the parameter its meaning.
  bool addOwn(const Parameter& parameter) {
    const std::string& name = parameter.name;
    if (name == "connecttimeout" || name == "connect_timeout") {
      target_.report.connectTimeout = parameter.seconds();
    } else if (name == "logintimeout") {
      loginTimeout_ = parameter.seconds();
    } else if (name == "sockettimeout") {
      target_.report.queryTimeout = parameter.seconds();
    } else if (name == "querytimeout") {
      queryTimeout_ = parameter.seconds();
    } else if (name == "currentschema") {
      target_.searchPath = parameter.value;
    } else if (name == "readonly") {
      target_.readOnly = parameter.flag();
    } else if (name == "tcpkeepalive") {
      target_.keywords["keepalives"] = parameter.flag() ? "1" : "0";
    } else if (name == "ssl") {
      sslFlag_ = parameter.flag();
    } else if (name == "sslfactory") {
      addSslFactory(parameter);
    } else if (name == "client_encoding") {
      if (!isListed(ascii::lower(parameter.value), "utf8 utf-8 unicode")) {
        parameter.refuse("must be UTF8: the server converts all text to it");
      }
    } else {
      return false;
    }
    return true;
  }

  /// False unless it is one of the Java driver's parameters, or values, that libpq lacks.
  bool addJdbcOnly(const Parameter& parameter) {
    const std::string& name = parameter.name;
    if (name == "preparethreshold" || name == "preparedstatementcachequeries") {
      target_.keepsState &= parameter.number(-1, std::numeric_limits<int>::max()) != 0;
    } else if (name == "preferquerymode" && ascii::sameIgnoringCase(parameter.value, "simple")) {
      target_.keepsState = false;
    } else if (name == "readonlymode") {
      ignoresReadOnly_ = ascii::sameIgnoringCase(parameter.value, "ignore");
    } else if ((name == "gssencmode" && parameter.value == "allow") ||
               (name == "sslnegotiation" && parameter.value == "postgres" && !libpqKnows(name))) {
      // libpq's default for gssencmode also connects with or without Kerberos encryption.
      target_.keywords.erase(name);
    } else {
      return false;
    }
    return true;
  }

  void addSslFactory(const Parameter& parameter) {
    nonValidating_ = parameter.value == "org.postgresql.ssl.NonValidatingFactory";
    if (!nonValidating_ && !parameter.value.ends_with(".LibPQFactory")) {
      parameter.refuse("names Java code; use sslmode=verify-full with sslrootcert instead");
    }
  }

  void addKeyword(const Parameter& parameter) {
    const std::string& name = parameter.name;
    if (endpoint_.remote && !isListed(name, kSafeFromRemote)) {
      parameter.refuse("is not allowed in a URL that came over the network");
    }
    if (isListed(name, "replication service")) parameter.refuse("is not supported");
    if (isListed(name, "host hostaddr") && ascii::contains(parameter.value, ",")) {
      parameter.refuse("names several hosts; list one node per host");
    }
    if (isListed(name, kCountKeywords)) parameter.number(0, name == "port" ? 65535 : 2'000'000'000);

    std::string value = parameter.value;
    const bool isPath = isListed(name, kPathKeywords) && !value.empty() && value != "system";
    if (isPath && !value.starts_with('/') && !endpoint_.directory.empty()) {
      value = endpoint_.directory + '/' + value;
    }
    target_.keywords[name] = std::move(value);
  }

  /// The mode that the other parameters ask for, where `sslmode` is not given.
  std::string impliedSslMode() const {
    const bool namesAuthority = !target_["sslrootcert"].empty();
    if (!sslFlag_ && !namesAuthority && target_["sslcert"].empty()) return {};
    // `ssl=true` checks the certificate and its name in Java, and neither in libpq.
    if (sslFlag_ && endpoint_.jdbc && !nonValidating_) return "verify-full";
    if (target_["sslrootcert"] == "system") return "verify-full";
    const char* const inherited = secure_getenv("PGSSLMODE");
    if (inherited != nullptr && isListed(inherited, "verify-ca verify-full")) return inherited;
    return namesAuthority ? "verify-ca" : "require";
  }

  void chooseTlsMode() {
    if (target_["sslmode"].empty()) setUnlessEmpty("sslmode", impliedSslMode());
    if (!target_.demandsTls()) {
      if (sslFlag_) throw ConfigError{"ssl=true contradicts an sslmode that allows plain text"};
      return;
    }
    if (usesUnixSocket()) throw ConfigError{"PostgreSQL has no TLS on a Unix socket"};
    // libpq would prefer Kerberos encryption, and then look at no certificate.
    target_.keywords.try_emplace("gssencmode", "disable");
  }

  /// Whoever wrote the URL chose the host, so it gets no password from ~/.pgpass or PGPASSWORD.
  void confineRemote() {
    if (target_["host"].empty() || usesUnixSocket()) {
      throw ConfigError{"a URL that came over the network must name a host, not a Unix socket"};
    }
    target_.keywords["passfile"] = "/dev/null/none";
    target_.keywords.try_emplace("password", "");
  }

  const Endpoint& endpoint_;
  Target target_;
  std::optional<Duration> loginTimeout_;
  std::optional<Duration> queryTimeout_;
  bool ignoresReadOnly_ = false;
  bool sslFlag_ = false;
  bool nonValidating_ = false;
};

}  // namespace

std::string_view Target::operator[](std::string_view keyword) const {
  const auto found = keywords.find(keyword);
  return found == keywords.end() ? std::string_view{} : found->second;
}

bool Target::demandsTls() const {
  return isListed((*this)["sslmode"], "require verify-ca verify-full");
}

Target translate(const Endpoint& endpoint) { return Translator{endpoint}.run(); }

}  // namespace hads::detail::pg
