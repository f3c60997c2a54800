cmake_minimum_required(VERSION 3.22)
project(hutch-example LANGUAGES CXX)

find_package(hutch REQUIRED)
add_executable(example main.cpp)
target_link_libraries(example PRIVATE hutch::hutch)
