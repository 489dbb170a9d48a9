# Only the header: its package would add TLS and compression, which a proxy in front does better.
find_path(FRIT_HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)

# frit exports none of its internals, so the few that are needed here are built in.
add_library(frit_serve SHARED access.cpp api.cpp engine.cpp http.cpp metrics.cpp requests.cpp server.cpp
                              ../core/text.cpp)
target_sources(frit_serve PRIVATE chat_request.cpp completions.cpp fields.cpp generation.cpp logprobs.cpp replies.cpp)
target_sources(frit_serve PRIVATE admission.cpp embeddings.cpp responses.cpp responses_request.cpp transcriptions.cpp
                                  worker.cpp)
add_library(frit::serve ALIAS frit_serve)
target_compile_definitions(frit_serve PRIVATE FRIT_BUILDING_SERVE)
target_include_directories(frit_serve PRIVATE ..)
target_include_directories(frit_serve SYSTEM PRIVATE ${FRIT_HTTPLIB_INCLUDE_DIR})
target_link_libraries(frit_serve PUBLIC frit::llm PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
if(NOT MSVC)
  target_compile_options(frit_serve PRIVATE -O1)  # The model takes the time.
endif()
