find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# frit exports none of its internals, so the few that are needed here are built in.
add_library(frit_hub SHARED cache.cpp download.cpp http.cpp ../core/os.cpp ../core/os_files.cpp ../core/text.cpp)
add_library(frit::hub ALIAS frit_hub)
target_compile_definitions(frit_hub PRIVATE FRIT_BUILDING_HUB FRIT_VERSION="${PROJECT_VERSION}")
target_include_directories(frit_hub PRIVATE ..)
target_link_libraries(frit_hub PUBLIC frit::frit PRIVATE CURL::libcurl OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS})
