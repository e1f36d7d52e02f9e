// Editing a run. Each edit is a small journal of its own, so that no file gets a second writer.
#include "api/runs.h"
#include "base/clock.h"
#include "base/text.h"
#include "journal/layout.h"
#include "journal/whole_journal.h"
#include "recorder/redact.h"
#include "schema/labels.h"

namespace stepwatch::api {
namespace {

constexpr size_t kMostTags = 100;
constexpr size_t kMaxNoteBytes = 64 << 10;

std::string checked(const char* what, const std::string& text, size_t least, size_t most) {
  if (text.size() < least || text.size() > most) fail("a {} has {} to {} bytes", what, least, most);
  return recorder::redact_text(valid_utf8(text));
}

Json labels_in(const Edit& edit) {
  namespace label = schema::label;
  if (edit.tags.size() + edit.removed_tags.size() > kMostTags)
    fail("an edit takes {} tags at most", kMostTags);
  Json labels = Json::object();
  for (const std::string& tag : edit.tags) {
    if (std::ranges::count(edit.removed_tags, tag) > 0)
      fail("the tag '{}' cannot be both added and removed", tag);
    labels[label::kTags].push_back(checked("tag", tag, 1, journal::kMaxNameBytes));
  }
  for (const std::string& tag : edit.removed_tags)
    labels[label::kRemovedTags].push_back(checked("tag", tag, 1, journal::kMaxNameBytes));
  if (edit.group) labels[label::kGroup] = checked("group", *edit.group, 0, journal::kMaxNameBytes);
  if (edit.note) labels[label::kNote] = checked("note", *edit.note, 0, kMaxNoteBytes);
  if (labels.empty() && !edit.name)
    fail("there is nothing to change: give a name, a tag, a note or a group");
  return labels;
}

// A job finds its run's folder by the name that it was started with.
void refuse_if_written_to(const fs::path& directory, const model::RunView& run) {
  const fs::path folder = journal::runs_folder(directory) / run.folder;
  if (std::ranges::any_of(run.processes, [&](const model::Process& process) {
        return process.status == schema::Status::kRunning ||
               fs::exists(journal::arriving_marker(folder / process.header.folder_name()));
      }))
    fail("run '{}' is still being recorded, and can be renamed once it has ended", run.name);
}

void add_journal(const fs::path& directory, const std::string& run_folder,
                 const journal::Header& header, const Json& labels) {
  const fs::path staged = journal::staging_folder(directory) / header.id;
  journal::write_whole_journal(staged, header, [&](journal::Writer& writer) {
    writer.append_document({journal::DocumentKind::kLabels, journal::kAboutWriter, journal::kAbsent,
                            header.start_unix_ns},
                           to_text(labels));
    writer.append(journal::RecordType::kEnd, journal::End{header.start_unix_ns});
  });
  const fs::path folder = journal::runs_folder(directory) / run_folder;
  fs::rename(staged / header.folder_name(), folder / header.folder_name());
  fs::remove(staged);
  sync_folder(folder);
}

}  // namespace

std::string Runs::edit(const RunName& run, const Edit& edit) {
  const Json labels = labels_in(edit);
  journal::Header header;
  std::string folder;
  std::string new_folder;
  with_run(
      run.run,
      [&](store::Store& /*store*/, const model::RunView& view) {
        header = journal::new_header(
            view.project,
            edit.name ? checked("run's name", *edit.name, 1, journal::kMaxNameBytes) : view.name);
        header.writer = journal::kEditWriter;
        header.attach = true;
        // Edits are applied by their times, and hosts' clocks differ.
        header.start_unix_ns = std::max(
            unix_ns(), view.edits.empty() ? 0 : view.edits.back().header.start_unix_ns + 1);
        folder = view.folder;
        new_folder = header.name == view.name
                         ? folder
                         : journal::run_folder_name(header.project, header.name);
        if (new_folder != folder) refuse_if_written_to(directory(), view);
      },
      run.project);
  if (new_folder != folder &&
      !journal::list_journals(journal::runs_folder(directory()) / new_folder).empty())
    fail("there is already a run '{}/{}'", header.project, header.name);
  add_journal(directory(), folder, header, labels);
  if (new_folder != folder) journal::move_run(directory(), folder, new_folder);
  store_->read([&](const std::string& one) { return one == folder || one == new_folder; }, [] {});
  return header.project + "/" + header.name;
}

}  // namespace stepwatch::api
