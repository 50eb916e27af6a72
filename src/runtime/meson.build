hads_sources += files(
  'deadline_waiter.cpp',
  'event_log.cpp',
  'reactor.cpp',
  'resolver.cpp',
  'runtime.cpp',
  'thread.cpp',
  'workers.cpp',
)
