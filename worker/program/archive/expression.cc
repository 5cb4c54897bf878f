#include "worker/program/archive/expression.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>

#include <absl/strings/ascii.h>
#include <absl/strings/charconv.h>
#include <absl/strings/strip.h>

namespace vtrain::program {
namespace {

struct Operator {
  std::string_view sign;
  int strength;
  double (*apply)(double, double);
  std::string_view function;  // SymPy's name, which takes any number of arguments.
};

constexpr int kNotStrength = 3, kMinusStrength = 7;
// A sign comes before those that it starts with.
constexpr auto kOperators = std::to_array<Operator>({
    {"or ", 1, [](double a, double b) -> double { return a != 0 || b != 0; }},
    {"and ", 2, [](double a, double b) -> double { return a != 0 && b != 0; }},
    {"==", 4, [](double a, double b) -> double { return a == b; }},
    {"!=", 4, [](double a, double b) -> double { return a != b; }},
    {"<=", 4, [](double a, double b) -> double { return a <= b; }},
    {">=", 4, [](double a, double b) -> double { return a >= b; }},
    {"<", 4, [](double a, double b) -> double { return a < b; }},
    {">", 4, [](double a, double b) -> double { return a > b; }},
    {"+", 5, [](double a, double b) { return a + b; }, "add"},
    {"-", 5, [](double a, double b) { return a - b; }},
    {"**", 8, [](double a, double b) { return std::pow(a, b); }, "pow"},
    {"*", 6, [](double a, double b) { return a * b; }, "mul"},
    {"//", 6, [](double a, double b) { return std::floor(a / b); }, "floordiv"},
    {"/", 6, [](double a, double b) { return a / b; }, "rational"},
    {"%", 6, [](double a, double b) { return a - b * std::floor(a / b); }, "mod"},
    {"", 0, [](double a, double b) { return std::max(a, b); }, "max"},
    {"", 0, [](double a, double b) { return std::min(a, b); }, "min"},
});

struct Function {
  std::string_view opening;
  double (*apply)(double);
};

constexpr auto kFunctions = std::to_array<Function>({
    {"(", [](double a) { return a; }},
    {"Integer(", [](double a) { return a; }},
    {"torch.sym_float(", [](double a) { return a; }},
    {"abs(", [](double a) { return std::abs(a); }},
    {"round(", [](double a) { return std::nearbyint(a); }},
    {"math.trunc(", [](double a) { return std::trunc(a); }},
    {"math.floor(", [](double a) { return std::floor(a); }},
    {"math.ceil(", [](double a) { return std::ceil(a); }},
    {"math.sqrt(", [](double a) { return std::sqrt(a); }},
    {"torch._sym_sqrt(", [](double a) { return std::sqrt(a); }},
    {"math.log2(", [](double a) { return std::log2(a); }},
});

struct NotUnderstood : std::exception {};

class Parser {
 public:
  Parser(std::string_view text, const Lookup& lookup) : rest_(text), lookup_(lookup) {}

  double Whole() {
    const double value = Expression(1);
    if (!absl::StripAsciiWhitespace(rest_).empty()) throw NotUnderstood();
    return value;
  }

 private:
  bool Take(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  // Up to and with `last`.
  std::string_view TakeThrough(std::string_view last) {
    const size_t found = rest_.find(last);
    if (found == std::string_view::npos) throw NotUnderstood();
    const std::string_view taken = rest_.substr(0, found + last.size());
    rest_.remove_prefix(taken.size());
    return taken;
  }

  double Known(const std::string& name) const {
    if (const std::optional<double> value = lookup_(name)) return *value;
    throw NotUnderstood();
  }

  double Expression(int weakest) {
    constexpr int kMaxDepth = 64;
    if (++depth_ > kMaxDepth) throw NotUnderstood();
    double value = Operand();
    while (true) {
      rest_ = absl::StripLeadingAsciiWhitespace(rest_);
      const auto* next = std::ranges::find_if(
          kOperators, [&](const Operator& known) { return rest_.starts_with(known.sign); });
      if (next->strength < weakest) break;
      rest_.remove_prefix(next->sign.size());
      value = next->apply(value, Expression(next->strength + 1));
    }
    --depth_;
    return value;
  }

  double Operand() {
    if (Take("not ")) return Expression(kNotStrength) == 0 ? 1 : 0;
    if (Take("-")) return -Expression(kMinusStrength);
    if (!rest_.empty() && absl::ascii_isdigit(rest_.front())) return Number();
    for (const auto& [opening, apply] : kFunctions) {
      if (Take(opening)) return apply(Arguments(nullptr));
    }
    if (Take("Symbol('")) {
      const std::string name(absl::StripSuffix(TakeThrough("'"), "'"));
      TakeThrough(")");
      return Known(name);
    }
    if (rest_.starts_with("L['")) {
      std::string name(TakeThrough("()["));
      return Known(name.append(TakeThrough("]")));
    }
    const auto* end = std::ranges::find_if_not(rest_, absl::ascii_isalnum);
    const std::string word = absl::AsciiStrToLower(std::string_view(rest_.begin(), end));
    rest_.remove_prefix(word.size());
    if (word == "true" || word == "false") return word == "true" ? 1 : 0;
    const auto* function = std::ranges::find(kOperators, word, &Operator::function);
    if (word.empty() || function == kOperators.end() || !Take("(")) throw NotUnderstood();
    return Arguments(function);
  }

  double Number() {
    double number = 0;
    const auto [end, error] = absl::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc()) throw NotUnderstood();
    rest_.remove_prefix(end - rest_.data());
    return number;
  }

  // Up to the closing bracket.
  double Arguments(const Operator* function) {
    double value = Expression(1);
    while (function != nullptr && Take(",")) value = function->apply(value, Expression(1));
    if (!Take(")")) throw NotUnderstood();
    return value;
  }

  std::string_view rest_;
  const Lookup& lookup_;
  int depth_ = 0;
};

}  // namespace

std::optional<double> Evaluate(std::string_view text, const Lookup& lookup) try {
  return Parser(text, lookup).Whole();
} catch (const NotUnderstood&) {
  return std::nullopt;
}

}  // namespace vtrain::program
