add_library(flag_spy MODULE flag_spy.c)
target_include_directories(flag_spy PRIVATE ${PROJECT_SOURCE_DIR}/include)
