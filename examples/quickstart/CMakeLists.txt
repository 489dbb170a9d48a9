# A project of your own. It takes an installed frit, or else fetches and builds the one at FRIT_URL.
cmake_minimum_required(VERSION 3.25)
project(quickstart LANGUAGES CXX)

if(FRIT_URL)
  include(FetchContent)
  FetchContent_Declare(frit GIT_REPOSITORY ${FRIT_URL} GIT_TAG origin/HEAD)
  FetchContent_MakeAvailable(frit)
else()
  find_package(frit REQUIRED)
endif()

add_executable(quickstart main.cpp)
target_link_libraries(quickstart PRIVATE frit::frit)
