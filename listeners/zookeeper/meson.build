hads_sources += files('settings.cpp')
if zookeeper_dep.found()
  hads_sources += files(
    'client.cpp',
    'location.cpp',
    'node_cache.cpp',
    'node_listener.cpp',
    'node_register.cpp',
    'patroni_member.cpp',
    'roster.cpp',
    'session.cpp',
    'znode_format.cpp',
  )
else
  hads_sources += files('without_zookeeper.cpp')
endif
