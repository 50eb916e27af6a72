if mariadb_dep.found()
  hads_sources += files(
    'bindings.cpp',
    'bulk.cpp',
    'channel.cpp',
    'dial.cpp',
    'driver.cpp',
    'error_details.cpp',
    'error_packet.cpp',
    'errors.cpp',
    'io_scope.cpp',
    'native.cpp',
    'options.cpp',
    'other_sessions.cpp',
    'pipeline.cpp',
    'position.cpp',
    'reply.cpp',
    'row_format.cpp',
    'server_facts.cpp',
    'statement.cpp',
    'sync_group.cpp',
    'tls.cpp',
  )
endif
