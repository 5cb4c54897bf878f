// Reads a JSON list of texts from standard input, and prints a JSON answer.
//   text_probe clean: the cleaned texts.
//   text_probe TOKENIZER_FILE MAX_TOKENS: their `ids`, the `vocabulary_size` and any `padding_id`.
//   text_probe TOKENIZER_FILE as-text MARKER...: their `ids` as plain text, those `decoded` after
//   the markers, and the `markers`' ids.
#include <iostream>

#include <absl/log/check.h>
#include <nlohmann/json.hpp>

#include "tests/support/must.h"
#include "worker/text/clean_prompt.h"
#include "worker/text/tokenizer.h"

int main(int argc, char** argv) {
  using namespace vtrain;
  const auto texts = nlohmann::json::parse(std::cin).get<std::vector<std::string>>();
  nlohmann::json answer;
  if (argc == 2) {
    for (const std::string& text : texts) answer.push_back(text::CleanPrompt(text));
  } else if (argv[2] == std::string_view("as-text")) {
    const std::vector<std::string_view> markers(argv + 3, argv + argc);
    const text::Tokenizer tokenizer = test::Must(text::Tokenizer::Read(argv[1], markers));
    for (const auto marker : markers)
      answer["markers"].push_back(tokenizer.Find(marker).value_or(-1));
    for (const std::string& text : texts) {
      std::vector<int64_t> ids = tokenizer.EncodeAsText(text);
      answer["ids"].push_back(ids);
      for (const int64_t id : answer["markers"]) ids.insert(ids.begin(), id);
      answer["decoded"].push_back(tokenizer.Decode(ids));
    }
  } else {
    CHECK_EQ(argc, 3);
    const text::Tokenizer tokenizer = test::Must(text::Tokenizer::Read(argv[1]));
    answer["vocabulary_size"] = tokenizer.vocabulary_size();
    if (const auto id = tokenizer.padding_id()) answer["padding_id"] = *id;
    for (const std::string& text : texts) {
      answer["ids"].push_back(tokenizer.Encode(text, std::stoi(argv[2])));
    }
  }
  std::cout << answer;
}
