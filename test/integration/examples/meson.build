test_suites += {'examples_services': files('http_service_test.cpp', 'order_service_test.cpp')}

# Debian 12 has no OpenTelemetry SDK. `scripts/test --newest-libraries` brings conda-forge's.
opentelemetry_deps = []
foreach part : ['exporter_in_memory', 'trace', 'api']
  opentelemetry_deps += dependency(
    'opentelemetry_' + part,
    method: 'pkg-config',
    required: false,
    include_type: 'system',
  )
endforeach
if opentelemetry_deps[0].found()
  test_suites += {'examples_opentelemetry': files('opentelemetry_test.cpp')}
  suite_deps += {'examples_opentelemetry': opentelemetry_deps}
endif
