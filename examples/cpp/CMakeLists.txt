cmake_minimum_required(VERSION 3.20)
project(denoise_stream CXX)

find_path(ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h REQUIRED
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)

add_executable(denoise_stream main.cpp)
target_compile_features(denoise_stream PRIVATE cxx_std_20)
target_include_directories(denoise_stream SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(denoise_stream PRIVATE ${ONNXRUNTIME_LIBRARY})
