find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(stepwatch_test_support STATIC ${support})
target_include_directories(stepwatch_test_support PUBLIC .)
target_link_libraries(stepwatch_test_support PUBLIC stepwatch_query stepwatch_agent)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(stepwatch_tests ${tests})
target_compile_options(stepwatch_tests PRIVATE $<$<CONFIG:Release>:-O0>)
target_link_libraries(stepwatch_tests PRIVATE stepwatch_test_support GTest::gmock GTest::gtest_main rapidcheck)
gtest_discover_tests(stepwatch_tests DISCOVERY_MODE PRE_TEST
                     PROPERTIES TIMEOUT 300 ENVIRONMENT RC_PARAMS=seed=1)
