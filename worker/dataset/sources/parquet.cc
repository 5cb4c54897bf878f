#include "worker/dataset/sources/parquet.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_join.h>
#include <arrow/array.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/statistics.h>

#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::dataset {
namespace {

// Parquet's own classes throw, so Arrow's results are made to throw too.
template <typename T>
T Unwrap(arrow::Result<T> result) {
  PARQUET_THROW_NOT_OK(result.status());
  return std::move(result).ValueUnsafe();
}

absl::Status Unreadable(const InputFile& file, const std::exception& error) {
  return Damaged(file.path, ": cannot be read as Parquet: ", Printable(error.what()));
}

// Arrow's default allocator reserves gigabytes, which a decoder's memory cap would count.
arrow::MemoryPool* Pool() { return arrow::system_memory_pool(); }

parquet::ReaderProperties Streaming() {
  parquet::ReaderProperties properties(Pool());
  properties.enable_buffered_stream();
  properties.set_buffer_size(1 << 16);
  return properties;
}

std::unique_ptr<parquet::ParquetFileReader> Open(const InputFile& file) {
  const int copy = fcntl(file.descriptor.number(), F_DUPFD_CLOEXEC, 0);  // Arrow closes it.
  return parquet::ParquetFileReader::Open(Unwrap(arrow::io::ReadableFile::Open(copy, Pool())),
                                          Streaming());
}

bool HoldsBytes(const parquet::ColumnDescriptor& leaf) {
  return leaf.physical_type() == parquet::Type::BYTE_ARRAY && leaf.logical_type()->is_none();
}

// The column's next value, which lasts until the next read.
std::optional<std::string_view> NextBytes(parquet::ColumnReader& column) {
  int16_t level = 0;
  parquet::ByteArray value;
  int64_t values = 0;
  static_cast<parquet::ByteArrayReader&>(column).ReadBatch(1, &level, nullptr, &value, &values);
  return values == 1 ? std::optional<std::string_view>(value) : std::nullopt;
}

// Tells which rows of a group have bytes in a column: from its statistics, if they can.
class Presence {
 public:
  Presence(parquet::RowGroupReader& group, int leaf) {
    const auto statistics = group.metadata()->ColumnChunk(leaf)->statistics();
    const int64_t nulls = statistics && statistics->HasNullCount() ? statistics->null_count() : -1;
    all_ = nulls == 0 || group.metadata()->schema()->Column(leaf)->max_definition_level() == 0;
    if (!all_ && nulls != group.metadata()->num_rows()) column_ = group.Column(leaf);
  }

  bool Next() { return column_ ? NextBytes(*column_).has_value() : all_; }

 private:
  bool all_;
  std::shared_ptr<parquet::ColumnReader> column_;
};

template <typename Array>
auto ValueAt(const arrow::Array& array, int64_t i) {
  return static_cast<const Array&>(array).GetView(i);
}

void ReadValue(const arrow::Array& array, int64_t i, Cell& cell);

bool IsText(const arrow::Array& array) {
  return arrow::is_string(array.type_id()) || array.type_id() == arrow::Type::STRING_VIEW;
}

void ReadList(const arrow::Array& items, Cell& cell) {
  for (int64_t i = 0; i < items.length(); ++i) {
    Cell item;
    ReadValue(items, i, item);
    cell.items.push_back(std::move(item.text));
  }
  cell.kind = IsText(items) || cell.items.empty() ? Cell::Kind::kList : Cell::Kind::kNested;
  if (cell.kind == Cell::Kind::kNested) {
    cell.text = absl::StrCat("[", absl::StrJoin(std::exchange(cell.items, {}), ","), "]");
  }
}

// `cell` is empty.
void ReadValue(const arrow::Array& array, int64_t i, Cell& cell) {
  if (array.IsNull(i)) return;
  switch (array.type_id()) {
    case arrow::Type::STRING:
      cell.text = ValueAt<arrow::StringArray>(array, i);
      return;
    case arrow::Type::LARGE_STRING:
      cell.text = ValueAt<arrow::LargeStringArray>(array, i);
      return;
    case arrow::Type::INT32:
      return absl::StrAppend(&cell.text, ValueAt<arrow::Int32Array>(array, i));
    case arrow::Type::INT64:
      return absl::StrAppend(&cell.text, ValueAt<arrow::Int64Array>(array, i));
    case arrow::Type::DOUBLE:
      if (const double number = ValueAt<arrow::DoubleArray>(array, i); !std::isnan(number)) {
        cell.text = ShortestDecimal(number);
      }
      return;
    case arrow::Type::FLOAT:
      if (std::isnan(ValueAt<arrow::FloatArray>(array, i))) return;
      break;
    case arrow::Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
      return ReadValue(*coded.dictionary(), coded.GetValueIndex(i), cell);
    }
    case arrow::Type::STRUCT:
      // What is left of {bytes, path}.
      if (array.num_fields() == 1 && array.type()->field(0)->name() == "path") {
        return ReadValue(*static_cast<const arrow::StructArray&>(array).field(0), i, cell);
      }
      break;
    default:
      break;
  }
  const std::shared_ptr<arrow::Scalar> scalar = Unwrap(array.GetScalar(i));
  if (arrow::is_list(array.type_id())) {
    return ReadList(*static_cast<const arrow::BaseListScalar&>(*scalar).value, cell);
  }
  if (arrow::is_nested(array.type_id())) cell.kind = Cell::Kind::kNested;
  cell.text = ValidUtf8(scalar->ToString());
}

class Table {
 public:
  explicit Table(const InputFile& file) {
    parquet::ArrowReaderProperties properties(/*use_threads=*/false);
    properties.set_pre_buffer(false);
    properties.set_batch_size(1024);
    reader_ = Unwrap(parquet::arrow::FileReader::Make(Pool(), Open(file), properties));
    const parquet::SchemaDescriptor& schema = *reader_->parquet_reader()->metadata()->schema();
    const parquet::schema::Node* root = nullptr;
    for (int leaf = 0; leaf < schema.num_columns(); ++leaf) {
      if (std::exchange(root, schema.GetColumnRoot(leaf)) != schema.GetColumnRoot(leaf)) {
        row_.cells.push_back({.name = ColumnName(ValidUtf8(root->name()))});
      }
      const size_t cell = row_.cells.size() - 1;
      if (const parquet::ColumnDescriptor& column = *schema.Column(leaf); !HoldsBytes(column)) {
        value_leaves_.push_back(leaf);
        if (value_cells_.empty() || value_cells_.back() != cell) value_cells_.push_back(cell);
      } else if (column.max_repetition_level() == 0) {
        byte_columns_.push_back({leaf, cell, column.path()->ToDotString()});
      }
    }
  }

  absl::Status Read(const RowSink& sink) {
    for (int group = 0; group < reader_->num_row_groups(); ++group) {
      const auto group_reader = reader_->parquet_reader()->RowGroup(group);
      std::vector<Presence> presence;
      presence.reserve(byte_columns_.size());
      for (const ByteColumn& column : byte_columns_)
        presence.emplace_back(*group_reader, column.leaf);
      const auto batches = Unwrap(reader_->GetRecordBatchReader({group}, value_leaves_));
      while (const std::shared_ptr<arrow::RecordBatch> batch = Unwrap(batches->Next())) {
        progress::Tick();
        PARQUET_THROW_NOT_OK(batch->ValidateFull());
        VT_RETURN_IF_ERROR(ReadBatch(*batch, presence, sink));
      }
    }
    return absl::OkStatus();
  }

 private:
  struct ByteColumn {
    int leaf;
    size_t cell;
    std::string path;
  };

  absl::Status ReadBatch(const arrow::RecordBatch& batch, std::vector<Presence>& presence,
                         const RowSink& sink) {
    const arrow::ArrayVector& arrays = batch.columns();
    for (int64_t i = 0; i < batch.num_rows(); ++i) {
      ++row_.number;
      for (Cell& cell : row_.cells) {
        cell.kind = Cell::Kind::kText;
        cell.text.clear();
        cell.items.clear();
      }
      for (size_t j = 0; j < arrays.size(); ++j)
        ReadValue(*arrays[j], i, row_.cells[value_cells_.at(j)]);
      for (size_t j = 0; j < presence.size(); ++j) {
        if (!presence[j].Next()) continue;
        Cell& cell = row_.cells[byte_columns_[j].cell];
        cell.kind = Cell::Kind::kBytes;
        cell.text = byte_columns_[j].path;
      }
      VT_RETURN_IF_ERROR(sink(row_));
    }
    return absl::OkStatus();
  }

  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::vector<int> value_leaves_;
  std::vector<size_t> value_cells_;  // For each column of a batch.
  std::vector<ByteColumn> byte_columns_;
  Row row_;
};

// The chunk is mapped, because Parquet passes over a page by reading it.
absl::StatusOr<std::string> ReadFromChunk(const InputFile& file,
                                          const parquet::ColumnChunkMetaData& chunk,
                                          const parquet::ColumnDescriptor& leaf, int64_t row) {
  const bool dictionary = chunk.has_dictionary_page() && chunk.dictionary_page_offset() > 0;
  const int64_t start = dictionary ? chunk.dictionary_page_offset() : chunk.data_page_offset();
  const int64_t size = chunk.total_compressed_size();
  if (start < 0 || start > file.size || size <= 0 || size > file.size - start) {
    return Damaged(file.path, ": is cut short");
  }
  const int64_t margin = start % sysconf(_SC_PAGESIZE);
  void* mapped = mmap(nullptr, margin + size, PROT_READ, MAP_PRIVATE, file.descriptor.number(),
                      start - margin);
  if (mapped == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot read " + file.path);
  const absl::Cleanup unmap = [&] { munmap(mapped, margin + size); };

  auto pages = parquet::PageReader::Open(
      std::make_shared<arrow::io::BufferReader>(
          std::make_shared<arrow::Buffer>(static_cast<const uint8_t*>(mapped) + margin, size)),
      chunk.num_values(), chunk.compression(), Streaming(), false);
  bool arrived = false;
  pages->set_data_page_filter([&](const parquet::DataPageStats& page) {
    arrived = arrived || row < page.num_values;
    if (!arrived) row -= page.num_values;
    return !arrived;
  });
  const auto column = parquet::ColumnReader::Make(&leaf, std::move(pages), Pool());
  std::optional<std::string_view> bytes;
  if (column->HasNext()) {
    static_cast<parquet::ByteArrayReader&>(*column).Skip(row);
    bytes = NextBytes(*column);
  }
  if (!bytes) return Damaged(file.path, ": the cell is empty");
  return std::string(*bytes);
}

}  // namespace

absl::Status ReadParquet(const InputFile& file, const RowSink& sink) try {
  return Table(file).Read(sink);
} catch (const std::exception& error) {
  return Unreadable(file, error);
}

absl::StatusOr<std::string> ReadParquetCell(const InputFile& file, const std::string& column,
                                            int64_t row) try {
  const std::shared_ptr<parquet::FileMetaData> metadata = Open(file)->metadata();
  const int leaf = metadata->schema()->ColumnIndex(column);
  const parquet::ColumnDescriptor* descriptor =
      leaf < 0 ? nullptr : metadata->schema()->Column(leaf);
  if (descriptor == nullptr || !HoldsBytes(*descriptor) || descriptor->max_repetition_level() > 0) {
    return Damaged(file.path, ": has no column of bytes named '", Printable(column), "'");
  }
  int64_t rest = row;
  for (int i = 0; i < metadata->num_row_groups() && rest >= 0; ++i) {
    const auto group = metadata->RowGroup(i);
    if (group->num_rows() < 0) break;
    if (rest < group->num_rows())
      return ReadFromChunk(file, *group->ColumnChunk(leaf), *descriptor, rest);
    rest -= group->num_rows();
  }
  return Damaged(file.path, ": has no row ", row + 1);
} catch (const std::exception& error) {
  return Unreadable(file, error);
}

}  // namespace vtrain::dataset
