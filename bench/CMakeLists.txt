add_executable(frit_bench frit_bench.cpp)
target_link_libraries(frit_bench PRIVATE frit::frit)
