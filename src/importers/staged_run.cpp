#include "importers/staged_run.h"

#include "base/json.h"
#include "journal/layout.h"
#include "journal/reader.h"
#include "journal/whole_journal.h"

namespace stepwatch::importers {
namespace {

fs::path folder_of(const Target& target) {
  for (const auto& [what, name] : {std::pair("project", &target.project), {"run", &target.name}}) {
    if (name->empty() || name->size() > journal::kMaxNameBytes)
      throw Refusal(fmt::format("a {}'s name has 1 to {} bytes", what, journal::kMaxNameBytes));
  }
  return journal::runs_folder(target.request.directory) /
         journal::run_folder_name(valid_utf8(target.project), valid_utf8(target.name));
}

bool is_edit(const std::string& journal) { return journal.starts_with(journal::kEditWriter); }

}  // namespace

std::optional<std::string> source_at(const Target& target) {
  const fs::path folder = folder_of(target);
  if (target.request.source_at_server)
    return target.request.source_at_server(target.project, target.name);
  std::optional<std::string> source;
  for (const std::string& journal : journal::list_journals(folder)) {
    if (is_edit(journal)) continue;
    const auto header = journal::read_header(folder / journal);
    if (!header || header->source.empty()) return "";
    source = header->source;
  }
  return source;
}

void refuse_taken_name(const Target& target) {
  throw Refusal(fmt::format(
      "run '{}/{}' exists and has other data; choose another --name, or `stepwatch rm` it first",
      target.project, target.name));
}

StagedRun::StagedRun(Target target, std::string source)
    : target_(std::move(target)),
      source_(std::move(source)),
      folder_(folder_of(target_)),
      staged_(journal::staging_folder(target_.request.directory) / random_id()) {}

StagedRun::~StagedRun() {
  std::error_code ignored;
  fs::remove_all(staged_, ignored);
}

bool StagedRun::is_already_imported() const {
  const auto source = source_at(target_);
  if (source && source != source_) refuse_taken_name(target_);
  return source.has_value();
}

journal::Header StagedRun::new_header() const {
  journal::Header header =
      journal::new_header(valid_utf8(target_.project), valid_utf8(target_.name));
  header.writer = journal::kImportWriter;
  header.source = source_;
  return header;
}

void StagedRun::write_journal(const journal::Header& header,
                              const std::function<void(journal::Writer&)>& fill) {
  journal::write_whole_journal(staged_, header, fill);
}

void StagedRun::publish() {
  sync_folder(staged_);
  create_folders_in(folder_.parent_path().parent_path(), folder_.parent_path());
  std::error_code error;
  fs::rename(staged_, folder_, error);
  // Another import of the same file may have been quicker.
  if (error && !is_already_imported()) throw std::system_error(error, folder_.string());
}

void StagedRun::replace() {
  for (const std::string& journal : journal::list_journals(folder_)) {
    if (is_edit(journal))
      fs::copy(folder_ / journal, staged_ / journal, fs::copy_options::recursive);
  }
  const fs::path earlier = staged_.parent_path() / random_id();
  if (fs::exists(folder_)) fs::rename(folder_, earlier);
  publish();
  fs::remove_all(earlier);
}

}  // namespace stepwatch::importers
