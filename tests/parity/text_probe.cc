// Reads a JSON list of texts from standard input, and prints a JSON answer.
//   text_probe clean: the cleaned texts.
//   text_probe TOKENIZER_FILE MAX_TOKENS: their `ids`, the `vocabulary_size` and any `padding_id`.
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
