// How a run was set up, under the same names whatever the framework. docs/fleet-queries.md says
// what each fact means.
#pragma once

#include <string_view>

namespace stepwatch::schema {

// "name TYPE", in the order of the view `run_facts`.
inline constexpr std::string_view kFactColumns[] = {
    "framework TEXT", "precision TEXT", "parameters INTEGER", "optimizers TEXT",
    "optimizer_settings TEXT", "algorithms TEXT", "loggers TEXT", "eval_loaders TEXT",
    "autoresume INTEGER", "save_interval TEXT", "max_duration TEXT", "data_location TEXT",
    "checkpoint_location TEXT", "load_location TEXT", "parallelism TEXT", "sharding_strategy TEXT",
    "state_dict_type TEXT", "activation_checkpointing INTEGER", "forward_prefetch INTEGER",
    "backward_prefetch TEXT", "cpu_offload INTEGER", "mixed_precision TEXT", "device_mesh TEXT",
    "modules TEXT", "python_version TEXT", "framework_version TEXT", "torch_version TEXT",
    "cuda_version TEXT", "nccl_version TEXT", "stepwatch_version TEXT", "git_commit TEXT",
    "command TEXT", "hosts TEXT", "gpu_model TEXT", "slurm_job_id TEXT",
    // The rest come from LLM Foundry's metadata.
    "script TEXT", "train_task_type TEXT", "tokenizer_name TEXT", "train_loader_name TEXT",
    "train_dataset_hf_name TEXT", "callbacks TEXT", "gauntlet_configured INTEGER",
    "icl_configured INTEGER", "pretrained_model_name_or_path TEXT", "pretrained INTEGER",
    "vocab_size INTEGER", "d_model INTEGER", "n_heads INTEGER", "n_layers INTEGER",
    "expansion_ratio REAL", "max_seq_len INTEGER", "model_configs TEXT"};

}  // namespace stepwatch::schema
