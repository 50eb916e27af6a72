hads_sources += files(
  'candidates.cpp',
  'route_table.cpp',
  'routed_borrow.cpp',
  'router.cpp',
  'snapshot.cpp',
  'thread_view.cpp',
)
