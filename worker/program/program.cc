#include "worker/program/program.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/file_system.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/checkpoint/mapped_file.h"
#include "worker/program/archive/reader.h"

namespace vtrain::program {
namespace {

using checkpoint::MappedFile;

absl::StatusOr<MappedFile> Open(const std::filesystem::path& file) {
  if (IsFolder(file)) return Invalid("is a folder, not a file from torch.export.save");
  absl::StatusOr<MappedFile> mapped = MappedFile::Open(file);
  return absl::IsNotFound(mapped.status()) ? Invalid(mapped.status().message()) : mapped;
}

at::Tensor View(const Stored& stored, const MappedFile& file) {
  const auto options = at::device(at::kCPU).dtype(ScalarTypeOf(stored.type));
  if (stored.bytes == 0) return at::empty(stored.sizes, options);
  char* start = file.bytes.get() + stored.offset;
  const size_t element = options.dtype().itemsize();
  if (stored.offset % element == 0) {
    return at::from_blob(
        start, stored.sizes, stored.strides, [keep = file.bytes](void*) {}, options);
  }
  const at::Tensor aligned = at::empty({static_cast<int64_t>(stored.bytes / element)}, options);
  std::memcpy(aligned.data_ptr(), start, stored.bytes);
  return aligned.as_strided(stored.sizes, stored.strides);
}

}  // namespace

bool IsWeight(const Stored& stored) {
  return stored.kind == Stored::Kind::kParameter && at::isFloatingType(ScalarTypeOf(stored.type));
}

Program::Program(std::filesystem::path file, Graph graph)
    : file_(std::move(file)), graph_(std::move(graph)), facts_(graph_.values.size()) {
  for (ValueId value = 0; value < std::ssize(facts_); ++value) {
    facts_[value] = {.same = value, .storage = value, .views = {value}};
  }
  for (const Stored& stored : graph_.stored) facts_[stored.value].stored = &stored;
}

absl::StatusOr<std::unique_ptr<Program>> Program::Load(const std::filesystem::path& file) {
  VT_ASSIGN_OR_RETURN(const MappedFile mapped, Open(file));
  VT_ASSIGN_OR_RETURN(Graph graph, ReadGraph(mapped.view()));
  std::unique_ptr<Program> program(new Program(file, std::move(graph)));
  for (size_t node = 0; node < program->graph_.nodes.size(); ++node) {
    if (const absl::Status added = program->Add(node); !added.ok()) {
      return Invalid(Printable(program->graph_.nodes[node].Describe()), ": ",
                     Printable(added.message()));
    }
  }
  for (auto& [name, output] : program->graph_.outputs) program->Rename(output);
  for (Operation& operation : program->operations_) {
    if (operation.results().empty()) continue;
    const auto is_written = [&](ValueId value) { return program->IsWritten(value); };
    const bool result_is_written = is_written(operation.results().front().value);
    operation.AdaptToStrides(result_is_written);
    if (result_is_written || std::ranges::any_of(operation.reads(), is_written)) {
      operation.CopyIfConverting();
    }
  }
  for (const Stored& stored : program->graph_.stored) {
    if (!IsWeight(stored)) program->constants_[stored.value] = View(stored, mapped).clone();
  }
  return program;
}

// What an operator returns after changing it in place is the tensor that it was given.
void Program::Rename(Argument& argument) const {
  if (argument.kind == Argument::Kind::kValue) argument.integer = facts_[argument.value()].same;
  for (Argument& item : argument.items) Rename(item);
}

absl::Status Program::Add(size_t node) {
  for (auto& [name, argument] : graph_.nodes[node].inputs) Rename(argument);
  VT_ASSIGN_OR_RETURN(Operation created, Operation::Create(graph_, node));
  const Operation& operation = operations_.emplace_back(std::move(created));
  std::vector<int>& before = prerequisites_.emplace_back();
  for (const ValueId read : operation.reads()) {
    for (const int other : {ProducerOf(read), LastWriterOf(read)}) {
      if (other != kNoOperation) before.push_back(other);
    }
  }
  for (const ValueId written : operation.writes()) {
    Facts& storage = facts_[StorageOf(written)];
    if (storage.stored != nullptr && IsWeight(*storage.stored)) {
      return Invalid(
          "changes the parameter ", storage.stored->name(),
          " in place, which only its optimiser may; change a clone, or make it a buffer");
    }
    storage.last_writer = static_cast<int>(node);
  }
  for (const auto& [value, view_of, in_place] : operation.results()) {
    facts_[value].producer = static_cast<int>(node);
    if (!view_of) continue;
    facts_[value].storage = StorageOf(*view_of);
    if (in_place) {
      facts_[value].same = *view_of;
    } else {
      facts_[StorageOf(value)].views.push_back(value);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<checkpoint::NamedTensors> Program::ReadWeights() const {
  // The file may have been written again since it was loaded.
  VT_ASSIGN_OR_RETURN(const MappedFile mapped, Open(file_));
  VT_ASSIGN_OR_RETURN(const Graph now, ReadGraph(mapped.view()));
  const auto same = [](const Stored& a, const Stored& b) {
    return a.names == b.names && a.sizes == b.sizes && a.type == b.type;
  };
  if (!std::ranges::equal(now.stored, graph_.stored, same)) {
    return Invalid("has been replaced by a program with other tensors");
  }
  checkpoint::NamedTensors tensors;
  for (const Stored& stored : now.stored) tensors[stored.name()] = View(stored, mapped);
  return tensors;
}

std::vector<int> Program::Assertions() const {
  std::vector<int> assertions;
  for (int i = 0; i < std::ssize(operations_); ++i) {
    if (operations_[i].is_assertion()) assertions.push_back(i);
  }
  return assertions;
}

const at::Tensor& Program::Constant(const Stored& stored, at::Device device) const {
  at::Tensor& constant = constants_.at(stored.value);
  if (constant.device() != device) constant = constant.to(device);
  return constant;
}

}  // namespace vtrain::program
