#pragma once

#include <filesystem>

#include <absl/log/check.h>

#include "worker/checkpoint/pretrained.h"
#include "worker/nn/module.h"

namespace vtrain::test {

// A model folder with initial weights.
inline void WriteRandom(const std::filesystem::path& folder, nn::Module& model,
                        const nlohmann::json& config) {
  checkpoint::NamedTensors weights;
  for (const auto& named : model.Parameters())
    weights[named.name] = nn::InitialValue(named, RandomKey(1));
  FileSystem files;
  CHECK_OK(files.EnsureFolder(folder));
  CHECK_OK(checkpoint::WritePretrained(files, folder, config, weights));
}

// A byte-level tokeniser in which each small letter is one token.
inline void WriteLetterTokenizer(const std::filesystem::path& folder) {
  nlohmann::json tokenizer = nlohmann::json::parse(R"({
      "model": {"type": "BPE", "merges": []}, "decoder": {"type": "ByteLevel"},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}})");
  for (char letter = 'a'; letter <= 'z'; ++letter)
    tokenizer["model"]["vocab"][std::string(1, letter)] = letter - 'a';
  CHECK_OK(FileSystem().WriteFile(folder / "tokenizer.json", tokenizer.dump()));
}

}  // namespace vtrain::test
