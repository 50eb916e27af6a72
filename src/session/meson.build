hads_sources += files(
  'connection.cpp',
  'driver.cpp',
  'error_chain.cpp',
  'handles.cpp',
  'link.cpp',
  'result_set.cpp',
  'session.cpp',
  'statement_cache.cpp',
  'statement_filters.cpp',
  'statement_runner.cpp',
  'transactions.cpp',
  'value.cpp',
)
