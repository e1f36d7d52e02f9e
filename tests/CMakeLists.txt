find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(stepwatch_test_support STATIC ${support})
target_include_directories(stepwatch_test_support PUBLIC .)
target_link_libraries(stepwatch_test_support PUBLIC stepwatch_api stepwatch_ingest)
target_precompile_headers(stepwatch_test_support REUSE_FROM stepwatch_base)

add_library(stepwatch_fuzz_targets STATIC fuzz/targets.cpp fuzz/import_targets.cpp fuzz/text_target.cpp)
target_include_directories(stepwatch_fuzz_targets PUBLIC .)
target_link_libraries(stepwatch_fuzz_targets PUBLIC stepwatch_api stepwatch_ingest stepwatch_importers
                                                    stepwatch_exporters)
target_precompile_headers(stepwatch_fuzz_targets REUSE_FROM stepwatch_base)
set_source_files_properties(fuzz/inputs_test.cpp PROPERTIES
  COMPILE_DEFINITIONS STEPWATCH_FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/inputs")

add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE stepwatch_fuzz_targets -fsanitize=fuzzer)

set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS STEPWATCH_ALLOWED_SKIPS="${CMAKE_CURRENT_SOURCE_DIR}/allowed-skips.txt")
file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(stepwatch_tests main.cpp ${tests})
target_compile_options(stepwatch_tests PRIVATE $<$<CONFIG:Release>:-O0>)
target_precompile_headers(stepwatch_tests PRIVATE <base/precompiled.h> <gmock/gmock.h>)
target_link_libraries(stepwatch_tests PRIVATE stepwatch_test_support stepwatch_fuzz_targets
                                              GTest::gmock rapidcheck)

# For ThreadSanitizer, which need not build the rest.
add_executable(recorder_tests EXCLUDE_FROM_ALL main.cpp recorder/recorder_test.cpp)
target_link_libraries(recorder_tests PRIVATE stepwatch_test_support GTest::gmock rapidcheck)

# The limit only ends a hung test. The longest one takes minutes under the sanitizers.
gtest_discover_tests(stepwatch_tests DISCOVERY_MODE PRE_TEST
                     PROPERTIES TIMEOUT 900 ENVIRONMENT RC_PARAMS=seed=1)
