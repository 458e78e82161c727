find_package(absl REQUIRED)

add_executable(jdk_replay player.cc replay.cc)
target_link_libraries(jdk_replay PRIVATE test_support absl::strings)
set_target_properties(jdk_replay PROPERTIES UNITY_BUILD ON)

add_test(NAME Jdk.ThePoolsAgreeAtRestInRandomScenarios
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compare $<TARGET_FILE:jdk_replay>)
set_tests_properties(Jdk.ThePoolsAgreeAtRestInRandomScenarios PROPERTIES LABELS jdk TIMEOUT 300)
