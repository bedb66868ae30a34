// One video through a file from `whitener-edge export --standalone`, on ONNX Runtime.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

class Stream {
 public:
  Stream(Ort::Env& env, const std::filesystem::path& model, const Ort::SessionOptions& options)
      : session_(env, model.c_str(), options) {
    Ort::AllocatorWithDefaultOptions allocator;
    for (size_t index = 0; index < session_.GetInputCount(); ++index) {
      // Input 0 is `frame`. Each other input is state, and has an output of the same shape.
      const std::string name = session_.GetInputNameAllocated(index, allocator).get();
      input_names_.push_back(name);
      output_names_.push_back(index == 0 ? "result" : "next/" + name);
      const auto type = session_.GetInputTypeInfo(index);
      const auto tensor = type.GetTensorTypeAndShapeInfo();
      const auto shape = tensor.GetShape();
      for (auto* values : {&inputs_, &outputs_}) {
        values->push_back(Ort::Value::CreateTensor(allocator, shape.data(), shape.size(),
                                                   tensor.GetElementType()));
      }
    }
    reset();
  }

  // Write the next frame here, and then call `denoise`.
  std::span<uint8_t> frame() { return bytes_of(inputs_[0]); }

  // The result is valid until the next call.
  std::span<const uint8_t> denoise() {
    const auto inputs = pointers_to(input_names_), outputs = pointers_to(output_names_);
    session_.Run(Ort::RunOptions{nullptr}, inputs.data(), inputs_.data(), inputs_.size(),
                 outputs.data(), outputs_.data(), outputs_.size());
    for (size_t index = 1; index < inputs_.size(); ++index) {
      std::swap(inputs_[index], outputs_[index]);
    }
    return bytes_of(outputs_[0]);
  }

  // Forget the earlier frames: for a new patient, or after a lost signal.
  void reset() {
    for (size_t index = 1; index < inputs_.size(); ++index) {
      std::ranges::fill(bytes_of(inputs_[index]), 0);
    }
  }

 private:
  static std::span<uint8_t> bytes_of(Ort::Value& value) {
    return {static_cast<uint8_t*>(value.GetTensorMutableRawData()), value.GetTensorSizeInBytes()};
  }

  static std::vector<const char*> pointers_to(const std::vector<std::string>& names) {
    std::vector<const char*> pointers;
    for (const auto& name : names) pointers.push_back(name.c_str());
    return pointers;
  }

  Ort::Session session_;
  std::vector<std::string> input_names_, output_names_;
  std::vector<Ort::Value> inputs_, outputs_;
};
