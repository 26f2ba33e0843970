cmake_minimum_required(VERSION 3.18)
project(halving LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)

configure_file(threads.h.in threads.h)
add_library(halving SHARED kernels.cu filters.cu)
set_target_properties(halving PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_include_directories(halving PRIVATE ${CMAKE_BINARY_DIR})
target_link_libraries(halving PUBLIC CUDA::cudart CUDA::cublas)

add_executable(rows main.cpp)
target_link_libraries(rows halving)
