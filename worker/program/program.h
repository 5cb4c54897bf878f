#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/checkpoint/safetensors.h"
#include "worker/program/operation.h"

namespace vtrain::program {

constexpr int kNoOperation = -1;

// Whether an optimiser could train it.
bool IsWeight(const Stored& stored);

// A file's graph, checked and resolved. Operations have their nodes' numbers. Errors do not name
// the file.
class Program {
 public:
  // Reads none of the weights, and keeps nothing open.
  static absl::StatusOr<std::unique_ptr<Program>> Load(const std::filesystem::path& file);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // The tensors that it holds, each by its first name. They map the file.
  absl::StatusOr<checkpoint::NamedTensors> ReadWeights() const;

  const Graph& graph() const { return graph_; }
  const std::vector<Operation>& operations() const { return operations_; }

  // The first value with the memory that this one may share.
  ValueId StorageOf(ValueId value) const { return facts_[value].storage; }
  // All values that share this storage's memory.
  const std::vector<ValueId>& ViewsOf(ValueId storage) const { return facts_[storage].views; }
  int ProducerOf(ValueId value) const { return facts_[value].producer; }
  // The last operation that changes its memory.
  int LastWriterOf(ValueId value) const { return facts_[StorageOf(value)].last_writer; }
  bool IsWritten(ValueId value) const { return LastWriterOf(value) != kNoOperation; }
  // The operations that must have run before this one can.
  const std::vector<int>& PrerequisitesOf(int operation) const { return prerequisites_[operation]; }
  std::vector<int> Assertions() const;
  // Null unless the file holds this very value.
  const Stored* StoredAs(ValueId value) const { return facts_[value].stored; }

  // The file's value of a tensor that is no weight. Not thread-safe.
  const at::Tensor& Constant(const Stored& stored, at::Device device) const;

 private:
  struct Facts {
    ValueId same = 0, storage = 0;
    int producer = kNoOperation, last_writer = kNoOperation;
    std::vector<ValueId> views;
    const Stored* stored = nullptr;
  };

  Program(std::filesystem::path file, Graph graph);
  absl::Status Add(size_t node);
  void Rename(Argument& argument) const;

  std::filesystem::path file_;
  Graph graph_;
  std::vector<Operation> operations_;
  std::vector<std::vector<int>> prerequisites_;
  std::vector<Facts> facts_;
  mutable std::map<ValueId, at::Tensor> constants_;
};

}  // namespace vtrain::program
