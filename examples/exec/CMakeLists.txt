cmake_minimum_required(VERSION 3.18)

# What `gpumem exec` needs: PTX for sm_90 or older, and the shared runtime. For lines in its
# findings: -g for the host's, and -lineinfo for the kernels'.
set(CMAKE_CUDA_ARCHITECTURES 80)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
project(smooth LANGUAGES CXX CUDA)

add_executable(smooth smooth.cu)
target_compile_options(smooth PRIVATE -g -lineinfo)
