cmake_minimum_required(VERSION 4.4)
project(stepwatch VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "stepwatch needs GCC 16 or later. Name it in the variable CXX.")
endif()

option(STEPWATCH_PYTHON "Build the Python extensions" ON)
option(STEPWATCH_TESTS "Build the tests" OFF)
option(STEPWATCH_BENCHMARKS "Build the benchmarks" OFF)
set(STEPWATCH_SANITIZE "" CACHE STRING "A value for -fsanitize=")
set(STEPWATCH_PYTHON_DIR "." CACHE STRING "Where the Python package is installed, from the prefix")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE)
  # Unless ccache knows the compiler for GCC, it shares no precompiled header between build folders,
  # and so nothing that includes one. It cannot tell from a wrapper that is named c++.
  set(compiler_type auto)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set(compiler_type gcc)
  endif()
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_COMPILERTYPE=${compiler_type}
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime CCACHE_DEPEND=true ${CCACHE})
endif()

# Without this, ccache cannot use Clang's precompiled headers.
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)
# Readers subtract steps and times that a journal may give as any 64 bits.
add_compile_options(-fwrapv)
if(STEPWATCH_SANITIZE)
  add_compile_options(-fsanitize=${STEPWATCH_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${STEPWATCH_SANITIZE})
else()
  # A cluster's nodes often have an older C++ library, and a training process may have loaded it.
  add_link_options($<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,SHARED_LIBRARY>>:-static-libstdc++>)
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Boost 1.74 REQUIRED CONFIG)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_package(ZLIB REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

# Python and the dashboard take their names from src/schema. Git ignores both files.
file(GLOB schema_headers CONFIGURE_DEPENDS src/schema/*.h)
set(PYTHON_SCHEMA ${PROJECT_SOURCE_DIR}/python/stepwatch/_schema.py)
set(DASHBOARD_SCHEMA ${PROJECT_SOURCE_DIR}/web/src/data/schema.ts)
add_custom_command(OUTPUT ${PYTHON_SCHEMA} ${DASHBOARD_SCHEMA}
  DEPENDS ${schema_headers} src/journal/format.h scripts/generate_schema.py
  COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/scripts/generate_schema.py VERBATIM)
add_custom_target(schema_for_other_languages DEPENDS ${PYTHON_SCHEMA} ${DASHBOARD_SCHEMA})

include(web/dashboard.cmake)
add_subdirectory(src)
if(STEPWATCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(STEPWATCH_BENCHMARKS)
  add_subdirectory(bench)
endif()
