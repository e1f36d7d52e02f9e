find_package(benchmark REQUIRED)

add_executable(log_benchmark log_benchmark.cpp)
target_link_libraries(log_benchmark PRIVATE stepwatch benchmark::benchmark)
