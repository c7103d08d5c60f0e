add_test(NAME frameworks COMMAND pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(frameworks PROPERTIES LABELS gpu RUN_SERIAL ON TIMEOUT 900 SKIP_REGULAR_EXPRESSION "needs a real GPU")
