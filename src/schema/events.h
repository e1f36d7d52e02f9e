// The names of the events that stepwatch writes or understands. docs/names.md lists their data.
#pragma once

#include <array>
#include <string_view>

namespace stepwatch::schema::event {

// Written by the recorder, in a rank's journal.
inline constexpr std::string_view kException = "exception";
inline constexpr std::string_view kStack = "stack";
inline constexpr std::string_view kFlightRecorder = "flight_recorder";
inline constexpr std::string_view kStandstill = "standstill";
inline constexpr std::string_view kTable = "table";

// Written by the agent, in its own journal.
inline constexpr std::string_view kRankDied = "rank_died";
inline constexpr std::string_view kRankStopped = "rank_stopped";
inline constexpr std::string_view kRankContinued = "rank_continued";
inline constexpr std::string_view kRankActivity = "rank_activity";
inline constexpr std::string_view kStoppedForHang = "stopped_for_hang";
inline constexpr std::string_view kNodeSilent = "node_silent";
inline constexpr std::string_view kOomKill = "oom_kill";
inline constexpr std::string_view kGpu = "gpu";
inline constexpr std::string_view kXid = "xid";
inline constexpr std::string_view kExportIncomplete = "export_incomplete";
inline constexpr std::string_view kSourceLines = "source_lines";

// The life cycle of training. Adapters write these, and a program may too.
inline constexpr std::string_view kModelInitialized = "model_initialized";
inline constexpr std::string_view kTrainStarted = "train_started";
inline constexpr std::string_view kTrainFinished = "train_finished";
inline constexpr std::string_view kCheckpointResumed = "checkpoint_resumed";
inline constexpr std::string_view kCheckpointUploaded = "checkpoint_uploaded";
inline constexpr std::array kLifecycle{kModelInitialized, kTrainStarted, kTrainFinished,
                                       kCheckpointResumed, kCheckpointUploaded};

// Readers take these as evidence of what happened to the job. When a program gives its own event
// one of these names, the recorder marks it `by_user`, and it is then an event like any other.
inline constexpr std::array kReserved{kException,
                                      kStack,
                                      kFlightRecorder,
                                      kRankDied,
                                      kRankStopped,
                                      kRankContinued,
                                      kNodeSilent,
                                      kOomKill,
                                      kGpu,
                                      kXid,
                                      kExportIncomplete,
                                      kStandstill,
                                      kRankActivity,
                                      kStoppedForHang,
                                      kSourceLines};

// These tell why an attempt ended, so a timeline keeps the first of each however many others
// follow.
inline constexpr std::array kIncidents{kException, kRankDied,   kOomKill,
                                       kXid,       kNodeSilent, kStoppedForHang};

// These carry data for people to read, rather than marking a moment. They are left off timelines
// and out of monitoring systems.
inline constexpr std::array kAttachments{
    kTable,      kStack,        kGpu,        kFlightRecorder, kExportIncomplete,
    kStandstill, kRankActivity, kSourceLines};

}  // namespace stepwatch::schema::event

// What a rank that stands still is seen to do, together with the processes that it has started.
namespace stepwatch::schema::activity {

inline constexpr std::string_view kTransferring = "transferring";  // reading or writing data
inline constexpr std::string_view kBusy = "busy";  // on a CPU, blocked on a disk, or printing
inline constexpr std::string_view kIdle = "idle";

}  // namespace stepwatch::schema::activity
