# Before anything is compiled, scripts check the layout and generate what follows from the source.
file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS *.h *.cpp)
set(scripts ${PROJECT_SOURCE_DIR}/scripts)
set(reader_digest ${PROJECT_BINARY_DIR}/generated/reader_digest.h)
add_custom_command(OUTPUT prepared.stamp BYPRODUCTS ${reader_digest}
  DEPENDS ${all_sources} ${scripts}/check_layout.py ${scripts}/reader_digest.py
  COMMAND Python::Interpreter ${scripts}/check_layout.py
  COMMAND Python::Interpreter ${scripts}/reader_digest.py ${reader_digest}
  COMMAND ${CMAKE_COMMAND} -E touch prepared.stamp
  COMMENT "Checking the layout" VERBATIM)
add_custom_target(prepared DEPENDS prepared.stamp)
add_dependencies(prepared schema_for_other_languages)

# Each folder is a library. scripts/check_layout.py says which others it may include.
function(add_part name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "(main|recorder/api|server/assets)\\.cpp$")
  add_library(stepwatch_${name} STATIC ${sources})
  target_link_libraries(stepwatch_${name} PUBLIC ${ARGN})
  # GCC spends most of its time on library templates that every file uses, so it compiles files in
  # batches. Names must therefore be unique in a part, even those that are private to a file.
  # Clang's builds take one file at a time, which shows that each includes what it uses. The
  # fuzzer's need not show that again.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU OR STEPWATCH_SANITIZE MATCHES fuzzer)
    set_target_properties(stepwatch_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  endif()
  if(NOT name STREQUAL base)
    target_precompile_headers(stepwatch_${name} REUSE_FROM stepwatch_base)
  endif()
endfunction()

add_part(base fmt::fmt nlohmann_json::nlohmann_json PkgConfig::utf8proc Threads::Threads)
target_include_directories(stepwatch_base PUBLIC . ../include ${XXHASH_INCLUDE_DIR})
target_compile_definitions(stepwatch_base PUBLIC STEPWATCH_VERSION="${PROJECT_VERSION}")
target_precompile_headers(stepwatch_base PRIVATE <base/precompiled.h>)
add_dependencies(stepwatch_base prepared)

add_part(net stepwatch_base CURL::libcurl)
add_part(schema stepwatch_base)
add_part(journal stepwatch_schema PkgConfig::zstd)
add_part(recorder stepwatch_journal ${CMAKE_DL_LIBS})
add_part(agent stepwatch_recorder stepwatch_net)
add_part(importers stepwatch_recorder Boost::headers ${CSV_LIBRARY} PkgConfig::yaml SQLite3::SQLite3 ZLIB::ZLIB)
add_part(ingest stepwatch_agent)
add_part(store stepwatch_journal stepwatch_net SQLite3::SQLite3)
add_part(model stepwatch_store)
add_part(analysis stepwatch_schema)
add_part(diagnosis stepwatch_model stepwatch_analysis)
add_part(sql stepwatch_diagnosis)
add_part(api stepwatch_sql stepwatch_recorder)
add_part(exporters stepwatch_api stepwatch_agent OpenSSL::Crypto)
add_part(client stepwatch_api)
add_part(server stepwatch_exporters stepwatch_ingest Boost::headers OpenSSL::SSL)
add_part(cli stepwatch_client stepwatch_server stepwatch_importers)

set_source_files_properties(model/cache.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)

# cpp-jwt 1.4 does not compile as C++23, whose sets can erase by any type of key.
set_source_files_properties(exporters/signed_token.cpp PROPERTIES COMPILE_OPTIONS -std=c++20 SKIP_PRECOMPILE_HEADERS ON)

set(openapi ${PROJECT_SOURCE_DIR}/docs/openapi.json)
# ccache does not see the files that the assembler embeds, and would give an earlier dashboard.
add_library(stepwatch_assets STATIC server/assets.cpp)
set_target_properties(stepwatch_assets PROPERTIES CXX_COMPILER_LAUNCHER "")
target_link_libraries(stepwatch_assets PUBLIC stepwatch_base Boost::headers)
target_link_libraries(stepwatch_server PUBLIC stepwatch_assets)
add_dependencies(stepwatch_assets dashboard)
set_source_files_properties(server/assets.cpp PROPERTIES OBJECT_DEPENDS "${DASHBOARD_FILES};${openapi}"
  COMPILE_DEFINITIONS "STEPWATCH_DASHBOARD=\"${DASHBOARD_DIR}\";STEPWATCH_OPENAPI=\"${openapi}\"")

# These files' loops are written to be vectorised.
set_source_files_properties(journal/columns.cpp analysis/cost.cpp analysis/episodes.cpp analysis/workload.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

add_executable(stepwatch_program cli/main.cpp)
set_target_properties(stepwatch_program PROPERTIES OUTPUT_NAME stepwatch)
target_link_libraries(stepwatch_program PRIVATE stepwatch_cli CLI11::CLI11)
if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR stepwatch)
endif()
install(TARGETS stepwatch_program)

# The recorder looks for these two beside the library or extension that holds it.
add_executable(stepwatch-agent cli/agent_main.cpp)
target_link_libraries(stepwatch-agent PRIVATE stepwatch_ingest)

add_executable(stepwatch-standby cli/standby_main.cpp)
target_link_libraries(stepwatch-standby PRIVATE stepwatch_recorder)

# And the agent looks for the judge beside itself.
add_executable(stepwatch-judge cli/judge_main.cpp)
target_link_libraries(stepwatch-judge PRIVATE stepwatch_cli)
add_dependencies(stepwatch-agent stepwatch-judge stepwatch-standby)
set(helper_programs stepwatch-agent stepwatch-judge stepwatch-standby)

# Code that installs exit and signal handlers must never be unloaded.
set(resident_library LINKER:-z,nodelete LINKER:--exclude-libs,ALL)

add_library(stepwatch_library SHARED recorder/api.cpp)
set_target_properties(stepwatch_library PROPERTIES OUTPUT_NAME stepwatch EXPORT_NAME stepwatch SOVERSION 1)
target_compile_features(stepwatch_library INTERFACE cxx_std_20)
target_include_directories(stepwatch_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(stepwatch_library PRIVATE stepwatch_recorder)
target_link_options(stepwatch_library PRIVATE ${resident_library})
if(NOT SKBUILD)
  install(TARGETS stepwatch_library EXPORT stepwatch)
  install(TARGETS ${helper_programs} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(EXPORT stepwatch NAMESPACE stepwatch:: FILE stepwatchConfig.cmake
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/stepwatch)
  install(DIRECTORY ../include/stepwatch TYPE INCLUDE)
endif()

if(STEPWATCH_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

  function(add_extension name)
    add_library(python_${name} MODULE python/${name}_module.cpp)
    set_target_properties(python_${name} PROPERTIES PREFIX _ OUTPUT_NAME ${name} SUFFIX .abi3.so)
    target_compile_definitions(python_${name} PRIVATE Py_LIMITED_API=0x030A0000)
    target_compile_options(python_${name} PRIVATE -fno-plt)
    target_link_libraries(python_${name} PRIVATE Python::Module ${ARGN})
    target_link_options(python_${name} PRIVATE ${resident_library})
    install(TARGETS python_${name} DESTINATION ${STEPWATCH_PYTHON_DIR}/stepwatch)
  endfunction()

  add_extension(recorder stepwatch_recorder)
  target_sources(python_recorder PRIVATE python/output_hooks.cpp python/stack_sampler.cpp)
  add_extension(reader stepwatch_client)
  install(TARGETS ${helper_programs} DESTINATION ${STEPWATCH_PYTHON_DIR}/stepwatch)
  install(DIRECTORY ../python/stepwatch DESTINATION ${STEPWATCH_PYTHON_DIR} PATTERN __pycache__ EXCLUDE)
endif()
