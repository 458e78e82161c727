add_test(NAME Toolchain.AMisuseGetsAShortErrorThatSaysWhatWasExpected
  COMMAND /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/compile_errors.py ${CMAKE_CXX_COMPILER}
          "-I$<JOIN:$<TARGET_PROPERTY:threadmill_executor,INCLUDE_DIRECTORIES>,;-I>"
  COMMAND_EXPAND_LISTS)
set_tests_properties(Toolchain.AMisuseGetsAShortErrorThatSaysWhatWasExpected
  PROPERTIES LABELS toolchain TIMEOUT 600)
