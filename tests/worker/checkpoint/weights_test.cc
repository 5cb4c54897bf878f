// Agreement with the safetensors library is tested in tests/parity.
#include <gtest/gtest.h>

#include "common/file_descriptor.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/tensor_match.h"

namespace vtrain::checkpoint {
namespace {

using test::FailsWith;
using test::Must;

class SafetensorsTest : public testing::Test {
 protected:
  void Write(const NamedTensors& tensors) {
    ASSERT_OK(WriteSafetensors(tensors, *Must(disk_.Open(path_, FileSystem::Mode::kReplace))));
  }

  absl::Status ReadBytes(const std::string& bytes) {
    CHECK_OK(disk_.WriteFile(path_, bytes));
    return ReadSafetensors(path_).status();
  }

  test::TemporaryFolder folder_;
  FileSystem disk_;
  std::filesystem::path path_ = folder_.path() / "weights";
};

TEST_F(SafetensorsTest, KeepsTypesShapesAndValues) {
  const NamedTensors tensors{{"a odd size", at::arange(3, at::kByte)},
                             {"b then misaligned", at::randn({2, 3}).t()},
                             {"c", at::randn({4}).to(at::kBFloat16)},
                             {"scalar", at::scalar_tensor(2.5)},
                             {"empty", at::zeros({0, 2})}};
  Write(tensors);
  const NamedTensors read = Must(ReadSafetensors(path_));
  ASSERT_EQ(read.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) {
    EXPECT_TRUE(read.at(name).equal(tensor) && read.at(name).dtype() == tensor.dtype()) << name;
  }
}

TEST_F(SafetensorsTest, RefusesEveryTruncation) {
  Write({{"w", at::ones({2, 2})}});
  const std::string bytes = Must(ReadFile(path_));
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(absl::IsDataLoss(ReadBytes(bytes.substr(0, size)))) << size;
  }
}

TEST_F(SafetensorsTest, RefusesAHeaderThatLies) {
  const auto with_header = [&](const std::string& header) {
    return ReadBytes(static_cast<char>(header.size()) + std::string(7, '\0') + header + "12345678");
  };
  EXPECT_TRUE(FailsWith(with_header(R"({"w":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})"),
                        "w: its size is wrong"));
  EXPECT_TRUE(FailsWith(
      with_header(R"({"w":{"dtype":"F32","shape":[4611686018427387906],"data_offsets":[0,8]}})"),
      "its shape is impossible"));
  EXPECT_TRUE(FailsWith(with_header(R"({"w":5})"), "header is damaged"));
  EXPECT_TRUE(FailsWith(ReadBytes("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"));
}

TEST_F(SafetensorsTest, APipelineFolderPointsToItsAutoencoder) {
  ASSERT_OK(disk_.MakeFolder(folder_.path() / "vae"));
  ASSERT_OK(WritePretrained(disk_, folder_.path() / "vae", nlohmann::json::object(), {}));
  EXPECT_TRUE(FailsWith(ReadPretrainedConfig(folder_.path()),
                        "did you mean " + (folder_.path() / "vae?").string()));
}

TEST(TensorMatch, ListsEveryKindOfMismatch) {
  const NamedTensors found{{"a", at::ones({2})}, {"extra", at::ones({1})}};
  EXPECT_TRUE(FailsWith(CheckMatch(found, {{"a", {3}}, {"b", {1}}}),
                        "1 missing (b); 1 of the wrong shape (a is [2], not [3]); "
                        "1 unexpected (extra)"));
}

TEST(TensorMatch, ExcusesWhatMayBeMissing) {
  const NamedTensors found{{"a", at::ones({2}, at::kHalf)}};
  const NamedShapes model{{"a", {2}}, {"head.weight", {2}}};
  EXPECT_TRUE(FailsWith(CheckMatch(found, model, {"tail.*"}), "'tail.*' matches none"));
  ASSERT_OK(CheckMatch(found, model, {"head.*"}));
}

}  // namespace
}  // namespace vtrain::checkpoint
