// Whole imports, of files in the forms that trackers and trainers leave.
#include <boost/crc.hpp>

#include "base/bytes.h"
#include "base/text.h"
#include "fuzz/targets.h"
#include "importers/import.h"
#include "support/files.h"

namespace stepwatch::test {
namespace {

void import(const fs::path& path) {
  const TemporaryFolder directory;
  allow_refusal([&] { importers::import_path({.path = path, .directory = directory.path()}); });
}

}  // namespace

// Records of a .wandb file, each after a byte with its length. They are given valid frames.
void fuzz_wandb(std::string_view bytes) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "run-a.wandb";
  const std::string header(":W&B\xE1\xBE\0", 7);
  write_file(path, header + std::string(bytes));
  import(path);
  std::string file = header;
  while (const auto length = take<uint8_t>(bytes)) {
    const std::string record = '\1' + std::string(bytes.substr(0, *length));
    bytes.remove_prefix(record.size() - 1);
    boost::crc_32_type crc;
    crc.process_bytes(record.data(), record.size());
    file.append(bytes_of(static_cast<uint32_t>(crc.checksum())))
        .append(bytes_of(static_cast<uint16_t>(record.size() - 1)))
        .append(record);
  }
  write_file(path, file);
  import(path);
}

// Files with a form feed between them. The first letter of each chooses its name.
void fuzz_import(std::string_view bytes) {
  const std::string mlflow = "mlruns/0/" + std::string(32, 'a');
  const std::map<char, std::string> names{
      {'c', "metrics.csv"},         {'j', "log.jsonl"},          {'o', "slurm-1.out"},
      {'p', "rank0.pt.trace.json"}, {'d', "dump_0.json"},        {'s', "trainer_state.json"},
      {'y', "hparams.yaml"},        {'e', "mlruns/0/meta.yaml"}, {'r', mlflow + "/meta.yaml"},
      {'m', mlflow + "/metrics/x"}, {'a', mlflow + "/params/lr"}};
  const TemporaryFolder folder;
  for (const std::string_view part : split(bytes, "\f")) {
    if (!names.contains(part[0])) continue;
    const fs::path path = folder.path() / names.at(part[0]);
    write_file(path, part.substr(1));
    if (part.size() == bytes.size()) import(path);
  }
  import(folder.path());
}

}  // namespace stepwatch::test
