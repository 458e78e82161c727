# The examples, built with the project. ./check builds them as a user would.
set(examples ${PROJECT_SOURCE_DIR}/examples/library)
add_subdirectory(${examples} examples)

set_target_properties(example_asio PROPERTIES EXCLUDE_FROM_ALL OFF)

foreach(example asio chains coroutines futures metrics parallel pool scheduling structured)
  if(TARGET example_${example})
    add_test(NAME LibraryExample.${example}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_example ${examples}/${example}.cc
              $<TARGET_FILE:example_${example}>)
    set_tests_properties(LibraryExample.${example} PROPERTIES LABELS examples TIMEOUT 120)
  endif()
endforeach()

add_test(NAME LibraryExample.TheManualQuotesThem
  COMMAND /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/snippets_test.py)
set_tests_properties(LibraryExample.TheManualQuotesThem PROPERTIES LABELS examples)
