hads_sources += files(
  'candidates.cpp',
  'router.cpp',
  'search.cpp',
  'snapshot.cpp',
  'standing.cpp',
  'thread_view.cpp',
)
