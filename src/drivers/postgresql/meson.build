if libpq_dep.found()
  hads_sources += files(
    'backend.cpp',
    'batch.cpp',
    'binary_cell.cpp',
    'bindings.cpp',
    'canceller.cpp',
    'connection.cpp',
    'dial.cpp',
    'driver.cpp',
    'errors.cpp',
    'inquiry.cpp',
    'plan_registry.cpp',
    'position.cpp',
    'row_reader.cpp',
    'session_identity.cpp',
    'session_watch.cpp',
    'sql_traits.cpp',
    'statement.cpp',
    'target.cpp',
    'wire.cpp',
  )
endif
