find_library(SQLITECPP_ARCHIVE libSQLiteCpp.a REQUIRED)
find_library(SQLITE_ARCHIVE libsqlite3.a REQUIRED)

add_library(cotenant_store STATIC store.cpp)
target_link_libraries(cotenant_store PUBLIC cotenant_core PRIVATE ${SQLITECPP_ARCHIVE} ${SQLITE_ARCHIVE})
