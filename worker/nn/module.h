// A tree of named parameters. Building one allocates no tensors: whoever trains or runs the model
// decides where each parameter lives, and sets its value.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <ATen/ATen.h>

#include "common/random_key.h"

namespace vtrain::nn {

class Block;

struct Parameter {
  std::vector<int64_t> shape;
  // Initial values are uniform in [mean - spread, mean + spread], or else normal.
  double mean = 0;
  double spread = 0;
  double deviation = 0;
  bool frozen = false;
  // Frozen, and kept in the compute type alone: it has no master copy, gradient or optimiser state,
  // and checkpoints leave it out.
  bool fixed = false;
  at::Tensor value;

  int64_t size() const { return c10::multiply_integers(shape); }
};

struct NamedParameter {
  std::string name;  // As in the model's safetensors file.
  Parameter* parameter;
  const Block* block;  // The outermost block that holds it, if any.
};

// The name of a list's member.
inline std::string Indexed(const std::string& list, size_t index) {
  return list + "." + std::to_string(index);
}

// A CPU tensor that depends on the key and the parameter's name alone.
at::Tensor InitialValue(const NamedParameter& named, RandomKey key);

class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  // In the order in which they were added. Models add them in the order of use, which lets
  // gradients travel while backward still runs.
  std::vector<NamedParameter> Parameters();
  // Every module below this one, by name.
  std::vector<std::pair<std::string, Module*>> Descendants();
  // The outermost blocks, by name.
  std::vector<std::pair<std::string, Block*>> Blocks();

  void SetTraining(bool training);

  // Recipes may add their own, such as a loss's learned scale.
  Parameter& AddParameter(std::string name, Parameter parameter);

  template <typename Child, typename... Args>
  Child& Add(std::string name, Args&&... args) {
    auto child = std::make_unique<Child>(std::forward<Args>(args)...);
    Child& added = *child;
    children_.emplace_back(std::move(name), std::move(child));
    return added;
  }

 protected:
  bool training() const { return training_; }

 private:
  bool training_ = true;
  std::deque<std::pair<std::string, Parameter>> parameters_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
};

}  // namespace vtrain::nn
