#pragma once

#include <map>
#include <string>
#include <vector>

#include "worker/program/archive/graph.h"
#include "worker/program/archive/json_fields.h"

namespace vtrain::program {

constexpr size_t kMaxNodes = 200'000;
constexpr int kMaxNesting = 16;

// Reads the program's graph, or that of a region in it, each of which has names of its own. It
// throws as json_fields.h does.
class Scope {
 public:
  // Adds to `graph`. Both must outlive it.
  Scope(const Json& json, Graph& graph, Mode mode = {}, int depth = 0)
      : json_(json), graph_(graph), mode_(mode), depth_(depth) {}

  // Makes new values for the names in an argument.
  Argument Define(const Json& argument);
  ValueId DefineTensor(const std::string& name);
  void Alias(const std::string& name, Argument argument);
  Argument Resolve(const Json& argument);

  void ReadNodes();

 private:
  enum class Names { kNew, kKnown };

  Argument Read(const Json& argument, Names names);
  Argument ReadItem(std::string_view kind, const Json& content, Names names);
  Argument Named(const std::string& name, bool is_tensor, Names names);
  void ReadNode(const Json& json, Node& node);
  void ReadRegion(const Json& json, Mode mode, size_t settings);

  const Json& json_;
  Graph& graph_;
  Mode mode_;
  int depth_;
  std::map<std::string, Argument> names_;
};

}  // namespace vtrain::program
