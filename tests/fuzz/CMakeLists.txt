# libFuzzer needs Clang, and finds most with the sanitizers on: these exist in the asan preset alone.
if(NOT CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize=address" OR NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  return()
endif()

find_package(CURL REQUIRED)
find_package(simdjson CONFIG REQUIRED)

# threadmill_fuzzer(<name> <runs> <file under test> <library>...)
# The file is compiled again, with coverage. The test starts from the inputs in ./<name>/.
function(threadmill_fuzzer name runs subject)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc ${PROJECT_SOURCE_DIR}/service/${subject})
  # The dictionaries hold the words that tracing comparisons would find, slowly.
  target_compile_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer -fno-sanitize-coverage=trace-cmp)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name}_fuzzer PRIVATE service_model ${ARGN})
  file(GLOB seeds CONFIGURE_DEPENDS ${name}/*)
  list(JOIN seeds , seeds)
  add_test(NAME fuzz.${name} COMMAND ${name}_fuzzer -seed=1 -runs=${runs} -max_len=80 -len_control=0
    -seed_inputs=${seeds} -dict=${CMAKE_CURRENT_SOURCE_DIR}/${name}.dict)
  set_tests_properties(fuzz.${name} PROPERTIES LABELS fuzz TIMEOUT 300)
endfunction()

threadmill_fuzzer(params 50000 config/params.cc CURL::libcurl PkgConfig::LIBRE2)
threadmill_fuzzer(worker_reply 6000 handlers/worker/protocol.cc simdjson::simdjson)
target_sources(worker_reply_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/service/config/declaration.cc)
