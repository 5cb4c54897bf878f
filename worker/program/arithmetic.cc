#include "worker/program/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

namespace vtrain::program {
namespace {

using c10::IValue;
using Numbers = std::span<const IValue>;

double Real(const IValue& number) { return number.toScalar().toDouble(); }
// It throws if the number is too large.
int64_t Whole(const c10::Scalar& number) { return number.toLong(); }
int64_t Whole(const IValue& number, double (*round)(double)) {
  return Whole(number.isDouble() ? round(number.toDouble()) : number.toScalar());
}
bool AreWhole(Numbers n) { return std::ranges::none_of(n, &IValue::isDouble); }

// As in Python, integers give an integer. A long double holds each of them exactly.
template <auto Function>
IValue Binary(Numbers n) {
  if (!AreWhole(n)) return static_cast<double>(Function(Real(n[0]), Real(n[1])));
  const long double result = Function(static_cast<long double>(Whole(n[0].toScalar())),
                                      static_cast<long double>(Whole(n[1].toScalar())));
  TORCH_CHECK(std::abs(result) <= std::numeric_limits<int64_t>::max(),
              "an integer overflowed, or was divided by zero");
  return static_cast<int64_t>(result);
}

template <typename Comparison>
IValue Compare(Numbers n) {
  if (!AreWhole(n)) return Comparison()(Real(n[0]), Real(n[1]));
  return Comparison()(Whole(n[0].toScalar()), Whole(n[1].toScalar()));
}

template <typename Function>
IValue Bitwise(Numbers n) {
  const int64_t result = Function()(Whole(n[0].toScalar()), Whole(n[1].toScalar()));
  return n[0].isBool() && n[1].isBool() ? IValue(result != 0) : IValue(result);
}

IValue Power(Numbers n) {
  if (Real(n[1]) < 0) return std::pow(Real(n[0]), Real(n[1]));
  return Binary<[](auto a, auto b) { return std::pow(a, b); }>(n);
}

IValue Negative(Numbers n) { return Binary<std::minus<>{}>(std::array{IValue(0), n[0]}); }
IValue Truncated(Numbers n) { return Whole(n[0], std::trunc); }

constexpr auto kFunctions = std::to_array<Arithmetic>({
    {"_operator.add", 2, Binary<std::plus<>{}>},
    {"_operator.sub", 2, Binary<std::minus<>{}>},
    {"_operator.mul", 2, Binary<std::multiplies<>{}>},
    {"_operator.floordiv", 2, Binary<[](auto a, auto b) { return std::floor(a / b); }>},
    {"_operator.mod", 2, Binary<[](auto a, auto b) { return a - b * std::floor(a / b); }>},
    {"_operator.truediv", 2, [](Numbers n) -> IValue { return Real(n[0]) / Real(n[1]); }},
    {"_operator.pow", 2, Power},
    {"_operator.neg", 1, Negative},
    {"_operator.pos", 1, [](Numbers n) { return n[0]; }},
    {"_operator.eq", 2, Compare<std::equal_to<>>},
    {"_operator.ne", 2, Compare<std::not_equal_to<>>},
    {"_operator.lt", 2, Compare<std::less<>>},
    {"_operator.le", 2, Compare<std::less_equal<>>},
    {"_operator.gt", 2, Compare<std::greater<>>},
    {"_operator.ge", 2, Compare<std::greater_equal<>>},
    {"_operator.and_", 2, Bitwise<std::bit_and<>>},
    {"_operator.or_", 2, Bitwise<std::bit_or<>>},
    {"math.ceil", 1, [](Numbers n) -> IValue { return Whole(n[0], std::ceil); }},
    {"math.floor", 1, [](Numbers n) -> IValue { return Whole(n[0], std::floor); }},
    {"math.trunc", 1, Truncated},
    {"torch.sym_int", 1, Truncated},
    {"torch.sym_float", 1, [](Numbers n) -> IValue { return Real(n[0]); }},
    {"torch.sym_ite", 3, [](Numbers n) { return Real(n[0]) != 0 ? n[1] : n[2]; }},
    {"torch.sym_max", 2, Binary<[](auto a, auto b) { return a < b ? b : a; }>},
    {"torch.sym_min", 2, Binary<[](auto a, auto b) { return b < a ? b : a; }>},
    {"torch.sym_not", 1, [](Numbers n) -> IValue { return Real(n[0]) == 0; }},
    {"torch._sym_sqrt", 1, [](Numbers n) -> IValue { return std::sqrt(Real(n[0])); }},
});

}  // namespace

const Arithmetic* FindArithmetic(std::string_view target) {
  const auto* found = std::ranges::find(kFunctions, target, &Arithmetic::target);
  return found == kFunctions.end() ? nullptr : found;
}

}  // namespace vtrain::program
