set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)

file(GLOB distributed_sources CONFIGURE_DEPENDS *.cpp)
# frit exports none of its internals, so the few that are needed here are built in.
add_library(frit_distributed SHARED ${distributed_sources} ../core/os.cpp ../core/text.cpp)
add_library(frit::distributed ALIAS frit_distributed)
target_compile_definitions(frit_distributed PRIVATE FRIT_BUILDING_DISTRIBUTED)
target_include_directories(frit_distributed PRIVATE ..)
target_link_libraries(frit_distributed PUBLIC frit::frit PRIVATE MPI::MPI_CXX Threads::Threads ${CMAKE_DL_LIBS})
if(NOT MSVC)
  # This code only records operations and posts requests.
  target_compile_options(frit_distributed PRIVATE $<$<CONFIG:Release>:-O1>)
endif()
