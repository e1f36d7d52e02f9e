#include "agent/node_watch.h"

#include "journal/layout.h"
#include "journal/reader.h"

namespace stepwatch::agent {

void NodeWatch::look(double now_seconds) {
  for (const std::string& name : journal::list_journals(run_folder_)) {
    if (!name.starts_with(journal::kAgentWriter)) continue;
    Node& node = nodes_[name];
    if (node.ended) continue;
    const uint64_t known = node.records;
    journal::read_journal(run_folder_ / name, node.offset, journal::WriterState::kBeingShipped,
                          {.on_record = [&](const journal::Record& record) {
                            ++node.records;
                            node.ended |= record.type == journal::RecordType::kEnd;
                            if (!node.header && record.type == journal::RecordType::kHeader) {
                              node.header = journal::decode_header(record.payload);
                            }
                          }});
    if (!node.header) continue;
    // This node's earlier agents say nothing about any node.
    node.ended |= node.header->machine.shares_pids_with(journal_->header().machine);
    if (known > 0 && node.records > known) node.grew_at = now_seconds;
    if (!node.ended && node.grew_at && now_seconds - *node.grew_at >= patience_seconds_) {
      journal_->event(journal::kAboutHost, journal::kAbsent, "node_silent",
                      {{"host", node.header->machine.host},
                       {"journal", node.header->id},
                       {"records", node.records}});
      node.grew_at.reset();
    }
  }
}

}  // namespace stepwatch::agent
