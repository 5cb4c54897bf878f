// A `torch.export` program as plain data. Its no-grad and autocast regions are laid out in line, so
// it is one list of nodes, each of which uses only values that are defined before it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace vtrain::program {

using ValueId = int32_t;  // A place in Graph::values.

// The numbers are those of the file's schema.
enum class DataType {
  kUint8 = 1,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kFloat32,
  kFloat64,
  kComplex32,
  kComplex64,
  kComplex128,
  kBool,
  kBFloat16,
};

struct Size {
  int64_t fixed = 0;
  std::string expression;  // Of a dynamic size, as SymPy writes it.

  bool Is(int64_t size) const { return expression.empty() && fixed == size; }
};

// A tensor, or a number that is only known when the program runs.
struct Value {
  std::string name;
  bool is_tensor = false;
  DataType type = DataType::kFloat32;
  std::vector<Size> sizes;
};

struct Argument {
  enum class Kind {
    kNone,
    kValue,
    kBool,
    kInteger,
    kReal,
    kComplex,
    kText,
    kDataType,
    kMemoryFormat,
    kLayout,
    kDevice,
    kList,
  };

  ValueId value() const { return static_cast<ValueId>(integer); }

  Kind kind = Kind::kNone;
  int64_t integer = 0;  // Also a value's id, and the schema's number for a type or format.
  double real = 0, imaginary = 0;
  std::string text;
  std::vector<Argument> items;  // None of them is a list.
};

// What the regions around a node have set.
struct Mode {
  enum class Autocast { kOutside, kOn, kOff };

  bool grad = true;
  Autocast autocast = Autocast::kOutside;
  std::optional<DataType> autocast_type;
};

struct ModuleCall {
  std::string key;   // It differs between the calls of one module.
  std::string path;  // Such as "blocks.0".
};

struct Node {
  // Such as "node add_3 (model.py:12: x = x + y)".
  std::string Describe() const {
    return "node " + name + (source.empty() ? "" : " (" + source + ")");
  }

  std::string name;
  std::string target;  // Such as "torch.ops.aten.add.Tensor".
  std::vector<std::pair<std::string, Argument>> inputs;
  std::vector<Argument> outputs;  // Values, lists of them, or none.
  Mode mode;
  std::vector<ModuleCall> modules;  // The outermost first.
  std::string source;               // The Python line.
};

// A tensor that the file holds.
struct Stored {
  enum class Kind { kParameter, kBuffer, kConstant };

  const std::string& name() const { return names.front(); }

  std::vector<std::string> names;  // Tied tensors have several.
  // Only parameters and buffers are in the module's state_dict.
  Kind kind = Kind::kConstant;
  bool requires_grad = false;
  ValueId value = 0;
  DataType type = DataType::kFloat32;
  std::vector<int64_t> sizes, strides;
  // Its elements lie within these bytes of the file, and start with the first.
  size_t offset = 0, bytes = 0;
};

struct Range {
  std::optional<int64_t> lowest, highest;
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Stored> stored;
  std::vector<ValueId> inputs;
  // The arguments of `forward` whose values the export made part of the graph.
  std::vector<std::string> fixed_inputs;
  // By their keys, joined by "/" where containers nest. A bare result has the name "".
  std::vector<std::pair<std::string, Argument>> outputs;
  std::map<std::string, Range> ranges;  // By symbol.
  std::vector<std::string> guards;      // Python conditions on the inputs' sizes.
};

}  // namespace vtrain::program
