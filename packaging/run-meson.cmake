# How CMakeLists.txt runs Meson.
#
# CMake must know what to link while it configures, but add_compile_options may hold generator
# expressions, which have a value only later. So Meson is set up twice: at once without those
# options, and with them when the build starts.

# Sets `result` to a script that sets Meson up in `folder`, for the build type `config`.
function(hads_setup_script result folder config compile_options link_options)
  string(TOUPPER "${config}" config)
  set(compile_flags "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${config}}")
  set(link_flags "${CMAKE_SHARED_LINKER_FLAGS} ${CMAKE_SHARED_LINKER_FLAGS_${config}}")

  separate_arguments(arguments UNIX_COMMAND "${CMAKE_CXX_COMPILER_ARG1}")
  set(compiler ${CMAKE_CXX_COMPILER_LAUNCHER} "${CMAKE_CXX_COMPILER}" ${arguments})
  if(CMAKE_CXX_COMPILER_TARGET AND CMAKE_CXX_COMPILE_OPTIONS_TARGET)
    list(APPEND compiler "${CMAKE_CXX_COMPILE_OPTIONS_TARGET}${CMAKE_CXX_COMPILER_TARGET}")
  endif()
  if(CMAKE_SYSROOT)
    list(APPEND compiler "--sysroot=${CMAKE_SYSROOT}")
  endif()

  # The folders in which pkg_check_modules looks, so that both tools find the same libraries.
  string(REPLACE ":" ";" module_path "$ENV{PKG_CONFIG_PATH}")
  string(REPLACE ":" ";" prefixes "$ENV{CMAKE_PREFIX_PATH}")
  foreach(prefix IN LISTS CMAKE_PREFIX_PATH prefixes)
    foreach(libdir "lib/${CMAKE_LIBRARY_ARCHITECTURE}" lib64 lib share)
      list(APPEND module_path "${prefix}/${libdir}/pkgconfig")
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES module_path)
  list(JOIN module_path ":" module_path)

  if(CMAKE_CROSSCOMPILING)
    string(REPLACE "_ENDIAN" "" endian "${CMAKE_CXX_BYTE_ORDER}")
    string(TOLOWER "${endian}" endian)
    file(CONFIGURE OUTPUT cross.ini CONTENT [[
[host_machine]
system = 'linux'
cpu_family = '@CMAKE_SYSTEM_PROCESSOR@'
cpu = '@CMAKE_SYSTEM_PROCESSOR@'
endian = '@endian@'
[properties]
needs_exe_wrapper = true
]])
    list(APPEND options --cross-file "${PROJECT_BINARY_DIR}/cross.ini")
  endif()

  file(READ "${PROJECT_SOURCE_DIR}/packaging/meson-setup.cmake.in" script)
  string(CONFIGURE "${script}" script @ONLY)
  set(${result} "${script}" PARENT_SCOPE)
endfunction()

# Has Meson find the dependencies, and sets `result` to its description of the library, in JSON.
function(hads_probe result)
  set(folder "${PROJECT_BINARY_DIR}/probe")
  hads_setup_script(script "${folder}" "${CMAKE_BUILD_TYPE}" "" "")
  cmake_language(EVAL CODE "${script}")
  file(READ "${folder}/packaging/library.json" description)
  set(${result} "${description}" PARENT_SCOPE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
    meson.build meson_options.txt packaging/meson.build packaging/meson-setup.cmake.in)
endfunction()

# Makes the imported `target` stand for `file`, which Meson builds in a folder for each build type.
function(hads_build target file description)
  get_directory_property(compile_options COMPILE_OPTIONS)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  get_directory_property(link_options LINK_OPTIONS)
  list(APPEND compile_options "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},;-D>>")

  set(stem "${PROJECT_BINARY_DIR}/meson")
  set(folder "${stem}$<CONFIG>")
  if(HADS_JOBS)
    set(jobs -j ${HADS_JOBS})
  else()
    set(jobs "")
  endif()
  add_custom_command(OUTPUT "${folder}.stamp"
    COMMAND "${CMAKE_COMMAND}" -P "${folder}.cmake"
    COMMAND "${CMAKE_COMMAND}" -E touch "${folder}.stamp"
    DEPENDS "${folder}.cmake"
    COMMENT "Setting up Meson for hads"
    VERBATIM)
  # It runs in every build, since only Meson's Ninja knows whether a source has changed.
  add_custom_target(hads_library ALL
    COMMAND "${HADS_NINJA}" -C "${folder}" ${jobs} "${file}"
    DEPENDS "${folder}.stamp"
    BYPRODUCTS "${folder}/${file}"
    COMMENT "Building hads"
    USES_TERMINAL VERBATIM)
  add_dependencies(${target} hads_library)

  # A new description changes the script, so a library that has appeared gives a new setup.
  string(MD5 digest "${description}")
  get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(is_multi_config)
    set(configs ${CMAKE_CONFIGURATION_TYPES})
  else()
    set(configs "${CMAKE_BUILD_TYPE}")
  endif()
  # The empty item stands for a project that sets no build type.
  foreach(config IN ITEMS "" ${configs})
    if(config STREQUAL "" AND NOT configs STREQUAL "")
      continue()
    endif()
    hads_setup_script(script "${stem}${config}" "${config}" "${compile_options}" "${link_options}")
    file(GENERATE OUTPUT "${stem}${config}.cmake" CONTENT "${script}# ${digest}\n"
      CONDITION "$<AND:$<CONFIG:${config}>,$<COMPILE_LANGUAGE:CXX>>" TARGET hads_library)
    if(is_multi_config)
      string(TOUPPER "IMPORTED_LOCATION_${config}" location)
      set_property(TARGET ${target} APPEND PROPERTY IMPORTED_CONFIGURATIONS ${config})
    else()
      set(location IMPORTED_LOCATION)
    endif()
    set_property(TARGET ${target} PROPERTY ${location} "${stem}${config}/${file}")
  endforeach()
endfunction()
