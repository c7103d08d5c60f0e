add_library(cotenant_policy STATIC balance.cpp corun_model.cpp planner.cpp shares.cpp)
target_link_libraries(cotenant_policy PUBLIC cotenant_core)
