#include "recorder/launch.h"

#include <gtest/gtest.h>

namespace stepwatch::recorder {
namespace {

DerivedName name_for(Variables variables, int parent_pid = 50) {
  journal::Header header = journal::new_header("default", "");
  const Placement placement = placement_from(variables);
  header.rank = placement.rank;
  header.world_size = placement.world_size;
  header.environment = std::move(variables);
  header.command = {"python", "-u", "jobs/train.py"};
  header.ancestors = {{parent_pid, 1}};
  return derive_run_name(header);
}

TEST(Launch, TorchrunBeatsTheSlurmTaskAroundIt) {
  const Placement placement = placement_from({{"RANK", "11"},
                                              {"WORLD_SIZE", "16"},
                                              {"LOCAL_RANK", "3"},
                                              {"SLURM_PROCID", "1"},
                                              {"SLURM_NTASKS", "2"}});
  EXPECT_EQ(placement.rank, 11);
  EXPECT_EQ(placement.world_size, 16);
  EXPECT_EQ(placement.local_rank, 3);
}

TEST(Launch, ReadsSlurmAndOpenMpi) {
  EXPECT_EQ(placement_from({{"SLURM_PROCID", "5"}, {"SLURM_NTASKS", "8"}}).rank, 5);
  EXPECT_EQ(
      placement_from({{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "4"}}).world_size, 4);
  EXPECT_EQ(placement_from({{"RANK", "many"}}).rank, std::nullopt);
}

TEST(Launch, TorchrunKeepsItsNameAcrossRanksAndRestarts) {
  const auto name = [](const char* rank, const std::string& error_file) {
    return name_for({{"RANK", rank},
                     {"WORLD_SIZE", "2"},
                     {"LOCAL_WORLD_SIZE", "2"},
                     {"TORCHELASTIC_RUN_ID", "none"},
                     {"TORCHELASTIC_ERROR_FILE", error_file}});
  };
  const DerivedName first = name("0", "/tmp/te_a/none_x/attempt_0/0/error.json");
  EXPECT_TRUE(first.reliable);
  EXPECT_EQ(first.name, name("1", "/tmp/te_a/none_x/attempt_1/1/error.json").name);
  EXPECT_NE(first.name, name("0", "/tmp/te_b/none_y/attempt_0/0/error.json").name);
}

TEST(Launch, EachSlurmStepIsARun) {
  const DerivedName derived = name_for({{"SLURM_PROCID", "9"},
                                        {"SLURM_NTASKS", "16"},
                                        {"SLURM_JOB_ID", "77"},
                                        {"SLURM_STEP_ID", "2"}});
  EXPECT_EQ(derived.name, "train-77.2");
  EXPECT_TRUE(derived.reliable);
}

TEST(Launch, StaticTorchrunOnSeveralNodesAgreesButIsUnreliable) {
  const Variables variables{{"RANK", "0"},
                            {"WORLD_SIZE", "16"},
                            {"LOCAL_WORLD_SIZE", "8"},
                            {"MASTER_ADDR", "node0"},
                            {"TORCHELASTIC_RUN_ID", "none"}};
  EXPECT_EQ(name_for(variables, 50).name, name_for(variables, 60).name);
  EXPECT_FALSE(name_for(variables).reliable);
}

TEST(Launch, ALoneProcessGetsANewNameEachTime) { EXPECT_NE(name_for({}).name, name_for({}).name); }

}  // namespace
}  // namespace stepwatch::recorder
