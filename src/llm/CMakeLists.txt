find_package(PCRE2 CONFIG REQUIRED COMPONENTS 8BIT)
find_package(utf8proc CONFIG REQUIRED)
find_path(FRIT_SNDFILE_INCLUDE_DIR sndfile.h REQUIRED)
find_path(FRIT_SOXR_INCLUDE_DIR soxr.h REQUIRED)
find_library(FRIT_SNDFILE_LIBRARY sndfile REQUIRED)
find_library(FRIT_SOXR_LIBRARY soxr REQUIRED)

file(GLOB_RECURSE llm_sources CONFIGURE_DEPENDS *.cpp)
# frit exports none of its internals, so the few that are needed here are built in.
add_library(frit_llm SHARED ${llm_sources} ../core/text.cpp)
add_library(frit::llm ALIAS frit_llm)
target_compile_definitions(frit_llm PRIVATE FRIT_BUILDING_LLM)
target_include_directories(frit_llm PRIVATE ..)
target_include_directories(frit_llm SYSTEM PRIVATE ${FRIT_BOOST_INCLUDE_DIR})
target_link_libraries(frit_llm PUBLIC frit::frit frit::hub PRIVATE nlohmann_json::nlohmann_json PCRE2::8BIT
                                                         utf8proc::utf8proc Threads::Threads)
target_link_libraries(frit_llm PRIVATE ${FRIT_SNDFILE_LIBRARY} ${FRIT_SOXR_LIBRARY})
set_source_files_properties(speech/audio.cpp PROPERTIES INCLUDE_DIRECTORIES
                            "${FRIT_SNDFILE_INCLUDE_DIR};${FRIT_SOXR_INCLUDE_DIR}")
