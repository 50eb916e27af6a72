fuzz_sources = files('libfuzzer.cpp', 'targets.cpp')
test_suites += {'fuzz_seeds': fuzz_sources + files('seeds_test.cpp')}

# scripts/fuzz builds this with instrumentation. test/packaging/check links it without, to check that
# it still builds.
if cpp.get_id() == 'clang'
  executable(
    'fuzzer',
    fuzz_sources,
    include_directories: test_includes,
    dependencies: hads_internal_dep,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endif
