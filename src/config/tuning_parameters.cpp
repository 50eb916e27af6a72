#include "config/tuning_parameters.hpp"

#include <algorithm>

#include "base/ascii.hpp"

namespace hads::detail {
namespace {

/// From MySQL's and MariaDB's Connector/J, pgjdbc and sqlite-jdbc. The list names the harmless
/// ones, so that a parameter that nobody has judged gets a warning.
constexpr std::string_view kTuningParameters =
    // Caches, buffers and batching.
    "adaptiveFetch adaptiveFetchMaximum adaptiveFetchMinimum alwaysSendSetIsolation binaryTransfer "
    "binaryTransferDisable binaryTransferEnable cacheCallableStmts cachePrepStmts "
    "cacheResultSetMetadata cacheServerConfiguration callableStmtCacheSize "
    "databaseMetadataCacheFields databaseMetadataCacheFieldsMiB defaultFetchSize "
    "defaultRowFetchSize disableColumnSanitiser elideSetAutoCommits groupStartupParameters "
    "metadataCacheSize mmap_size preferQueryMode preparedStatementCacheQueries "
    "preparedStatementCacheSizeMiB prepStmtCacheSize prepStmtCacheSqlLimit receiveBufferSize "
    "rewriteBatchedInserts rewriteBatchedStatements sendBufferSize tcpKeepAlive tcpNoDelay "
    "tcpRcvBuf tcpSndBuf temp_store useBulkStmts useCursorFetch useLocalSessionState "
    "useLocalTransactionState useReadAheadInput useServerPrepStmts useUnbufferedInput "
    // Connecting and failing over, which hads does itself.
    "allowPublicKeyRetrieval assumeMinServerVersion autoReconnect autoReconnectForPools "
    "failOverReadOnly hostRecheckSeconds initialTimeout load_balance_hosts loadBalanceHosts "
    "maxReconnects protocolVersion useUnicode "
    "allowMasterDownConnections allowReplicaDownConnections allowSlaveDownConnections "
    "allowSourceDownConnections ha.loadBalanceStrategy loadBalanceBlacklistTimeout "
    "loadBalanceBlocklistTimeout loadBalanceStrategy queriesBeforeRetryMaster "
    "queriesBeforeRetrySource readFromMasterWhenNoSlaves readFromSourceWhenNoReplicas "
    "retriesAllDown secondsBeforeRetryMaster secondsBeforeRetrySource "
    // JDBC's metadata, which hads does not have.
    "hideUnprivilegedObjects nullCatalogMeansCurrent nullDatabaseMeansCurrent "
    "nullNamePatternMatchesAll useInformationSchema "
    // Logging.
    "dumpQueriesOnException gatherPerfMetrics logger loggerFile loggerLevel logLevel "
    "logServerErrorDetail logSlowQueries logUnclosedConnections maintainTimeStats profileSQL "
    "slowQueryThresholdMillis useUsageAdvisor";

}  // namespace

bool onlyTunesDriver(std::string_view parameter) {
  return std::ranges::any_of(ascii::words(kTuningParameters), [parameter](std::string_view known) {
    return ascii::sameIgnoringCase(known, parameter);
  });
}

}  // namespace hads::detail
