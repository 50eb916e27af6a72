hads_sources += files(
  'activity.cpp',
  'activity_reporter.cpp',
  'metrics.cpp',
  'prometheus.cpp',
  'reply.cpp',
  'request.cpp',
  'server_look.cpp',
  'socket_folder.cpp',
  'unix_socket.cpp',
)
if zeromq_dep.found()
  hads_sources += files(
    'control_channel.cpp',
    'control_client.cpp',
    'file_transport.cpp',
    'keys.cpp',
    'network_transport.cpp',
    'responder.cpp',
    'zmtp.cpp',
  )
else
  hads_sources += files('without_zeromq.cpp')
endif
