// Denoise raw frames with a standalone file, or check that file's test vectors.
// docs/embedding.md says how to build it.

#include <cmath>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "stream.hpp"

constexpr auto kUsage =
    "usage: denoise_stream MODEL.onnx < FRAMES > RESULTS\n"
    "       denoise_stream MODEL.onnx EXPECTED.bin LEAST_PSNR [WHITE] < frames.bin\n";

// Returns false at the end of the input.
bool read_frame(std::istream& input, std::span<uint8_t> frame) {
  input.read(reinterpret_cast<char*>(frame.data()), frame.size());
  if (input.gcount() != 0 && !input) throw std::runtime_error("the last frame is cut off");
  return bool(input);
}

// Values have two bytes if `white` is above 255.
double psnr(std::span<const uint8_t> one, std::span<const uint8_t> other, int white) {
  const size_t step = white > 255 ? 2 : 1;
  double squares = 0;
  for (size_t at = 0; at < one.size(); at += step) {
    const double high = step == 2 ? one[at + 1] - other[at + 1] : 0;
    squares += std::pow(one[at] - other[at] + 256 * high, 2);
  }
  return 10 * std::log10(double(white) * white * one.size() / step / squares);
}

bool passes(Stream& stream, const char* expected_file, double least_psnr, int white) {
  std::ifstream file(expected_file, std::ios::binary);
  std::vector<uint8_t> expected(stream.frame().size());
  int count = 0, passed = 0;
  while (read_frame(file, expected)) {
    if (!read_frame(std::cin, stream.frame())) throw std::runtime_error("there are too few frames");
    const double reached = psnr(stream.denoise(), expected, white);
    passed += reached >= least_psnr;
    std::cout << "frame " << ++count << ": " << reached << " dB\n";
  }
  if (count == 0) throw std::runtime_error("there are no expected results");
  std::cout << (passed == count ? "pass\n" : "FAIL\n");
  return passed == count;
}

int main(int count, char** arguments) try {
  if (count != 2 && count != 4 && count != 5) {
    std::cerr << kUsage;
    return 2;
  }
  Ort::Env env(ORT_LOGGING_LEVEL_ERROR);
  env.DisableTelemetryEvents();
  Stream stream(env, arguments[1], Ort::SessionOptions());
  if (count > 2) {
    const int white = count == 5 ? std::stoi(arguments[4]) : 255;
    return passes(stream, arguments[2], std::stod(arguments[3]), white) ? 0 : 1;
  }
  while (read_frame(std::cin, stream.frame())) {
    const auto result = stream.denoise();
    if (!std::cout.write(reinterpret_cast<const char*>(result.data()), result.size()).flush()) {
      throw std::runtime_error("cannot write the result");
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
