// Prints the Fréchet distance between two sets of features. The safetensors file that it is given
// holds their batches, whose names start with `a` and with `b`.
#include <iomanip>
#include <iostream>
#include <map>

#include <absl/log/check.h>

#include "tests/support/must.h"
#include "worker/checkpoint/safetensors.h"
#include "worker/eval/frechet.h"

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_EQ(argc, 2);
  std::map<char, at::Tensor> sums;
  for (const auto& [name, batch] : test::Must(checkpoint::ReadSafetensors(argv[1]))) {
    at::Tensor& total = sums[name.front()];
    total = total.defined() ? total + eval::FeatureSums(batch) : eval::FeatureSums(batch);
  }
  const absl::StatusOr<double> distance = eval::FrechetDistance(sums.at('a'), sums.at('b'));
  if (!distance.ok()) {
    std::cerr << distance.status().message() << "\n";
    return 1;
  }
  std::cout << std::setprecision(17) << *distance;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
