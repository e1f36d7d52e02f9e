// Every number by which the analysis decides something, with the reason for it. Users can change
// only the few that schema/settings.h names. docs/diagnosis.md describes the tests that use them.
//
// An "effect" is log(a rank's own work / what its peers lead one to expect), so 0.08 is about 8%.
// "On shared CPUs" means that the ranks compete for cores, which makes their times far noisier.
//
// Sample sizes that only bound the cost of a calculation, and the lengths of lists in messages,
// stand beside the code that uses them. Which rank ended first is part of a run's status, and so
// is worked out before the analysis, in model/first_cause.cpp.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "schema/settings.h"

namespace stepwatch::analysis {

struct Thresholds {
  // Findings about speed whose slowdown is less than this are left out. Users can set it.
  double least_reported_slowdown = 1;
  // And so are findings of these kinds.
  std::span<const std::string_view> ignored_kinds{};

  // Which steps are judged, and which phases are own work.
  struct Steps {
    // A median or a spread of fewer steps means nothing.
    size_t least_judged = 5;
    // The first steps of an attempt compile and fill caches. This many are always skipped, or a
    // tenth of a very short run. More are skipped, up to the most, while a step takes this many
    // times as long as the median of those that follow.
    size_t least_warm_up = 2;
    size_t most_warm_up = 20;
    double warm_up_ratio = 1.5;
    // Steps with a checkpoint or an evaluation are skipped, and so is the step after, in which the
    // other ranks wait for it. Past these shares of all steps, too few would be left to judge.
    double most_paused_to_skip = 0.5;
    double most_paused_to_skip_next = 0.25;
    // A phase holds a collective that nobody marked if the ranks differ by this share of a step
    // without it, and counting it shrinks that difference by this factor.
    double hidden_wait_difference = 0.01;
    double hidden_wait_evens_out = 0.5;
    // Ranks share CPUs if they wait for one for this share of their own work.
    double shared_cpu_run_queue = 0.05;
  } steps;

  // The own work that a rank is expected to have.
  struct Expectation {
    // A rank that has no peers is compared with this many of its own first steps.
    size_t early_steps = 15;
    // Work units that vary less than this, in the log, cannot show how time follows them.
    double least_work_unit_variance = 1e-5;
    // Time grows at most with the square of the work units, as attention does.
    double most_work_unit_exponent = 2;
    // How own work follows the tokens of a rank's experts is only an estimate. Each rank gets the
    // benefit of this many standard errors of it.
    double expert_load_errors = 3;
  } expectation;

  // The test for stretches of steps in which a rank is slower than chance allows.
  struct Episodes {
    // The effects that are tested, each about 1.7 times the last, so that one lies near any fault.
    std::array<float, 10> levels{0.02F, 0.035F, 0.06F, 0.1F, 0.17F, 0.3F, 0.5F, 1.0F, 1.5F, 2.2F};
    // The share of healthy jobs in which chance may pass for an episode.
    double false_alarm_rate = 1e-4;
    // How often a healthy rank exceeds a level. It is never taken to be less than the least, since
    // any step can be disturbed. A level that it exceeds more than half the time tells nothing, and
    // the most keeps the weights finite where the peers are disturbed during an episode.
    double least_chance = 0.004;
    double useless_chance = 0.5;
    double most_chance = 0.9;
    // How often a slow rank exceeds its level. Noise hides some of its steps, so never all.
    double faulty_chance = 0.75;
    double most_faulty_chance = 0.97;
    // An episode has ended once this much evidence, as a log likelihood ratio, speaks against it.
    double evidence_of_an_end = 35;
    // A rank that exceeds a level more often than this many times the median rank, plus this many
    // standard deviations, may be at fault, and does not set the standard for the others.
    double ordinary_ratio = 1.5;
    double ordinary_deviations = 3;
    // Noise that lingers from step to step makes each step worth less. It is measured over up to
    // this many steps. Weaker correlation than the least is ignored, and stronger than the most
    // would make any fault impossible to show.
    size_t least_noise_lag = 4;
    size_t most_noise_lag = 40;
    double least_noise_correlation = 0.25;
    double most_noise_correlation = 0.96;
    // Levels beyond this many standard deviations are out of that noise's reach. Moving between a
    // busy core and an idle one spreads effects widely, but never beyond the second number.
    double noise_reach_deviations = 4.5;
    double noise_reach_on_shared_cpus = 1;
  } episodes;

  // Which episodes are blamed on their rank. A false accusation drains a healthy node, so an
  // episode must be large, long and costly enough to act on.
  struct SlowRank {
    // The least effect that is blamed. Healthy devices differ by a percent or two, so a mild effect
    // needs many steps, and a little more where few peers make the median unsteady.
    double mild_effect = 0.035;
    double mild_effect_with_few_peers = 0.045;
    size_t few_peers = 4;
    size_t steps_for_mild_effect = 30;
    // A short run does not have that many, so there most of the run will do, down to this number.
    double share_of_short_run_for_mild_effect = 0.8;
    size_t steps_for_mild_effect_in_short_run = 15;
    double clear_effect = 0.08;
    size_t steps_for_clear_effect = 5;
    double clear_effect_on_shared_cpus = 0.18;
    size_t steps_on_shared_cpus = 12;
    // A busy machine disturbs time off the CPU far less, so there a lasting mild effect will do.
    double sleeping_effect_on_shared_cpus = 0.06;
    // Whatever number of steps is asked for on shared CPUs, this share of a short run will do.
    double share_of_short_run = 0.5;
    // On shared CPUs a rank is compared with this quantile of the others: nearly their slowest, but
    // not swayed by a second faulty rank in a large job.
    double slowest_peers_quantile = 0.9;
    // No difference between healthy ranks is this large, so their spread need not be consulted.
    double gross_effect = 0.4;
    // Below that, a rank must stand out from the spread of the others, which takes this many ranks
    // to estimate. The margin is in standard deviations, beyond the slowest expected of so many.
    size_t ranks_for_spread = 7;
    double spread_margin = 1.2;
    // A clear effect that lasts this long costs real time however much the others differ, so it
    // needs no margin.
    size_t steps_without_margin = 100;
    // The faster half's spread is widened by this, since few ranks estimate it roughly.
    double faster_half_widening = 1.5;

    // An episode still goes on if at most this share of its length has passed since, within these
    // bounds. A few ordinary steps at the end do not prove a recovery.
    double share_of_length_to_recover = 0.125;
    size_t least_steps_to_recover = 2;
    size_t most_steps_to_recover = 20;
    // An episode that is over matters only if it was this long, and cost this share of the run.
    size_t steps_once_over = 10;
    double least_share_of_run_once_over = 0.005;
    // An episode in only the first steps is warm-up, up to this many and this share of the run.
    size_t warm_up_steps = 25;
    double warm_up_share_of_run = 1.0 / 3;
    // Less than this is not worth anyone's time, and is near the jitter of a host's timers.
    double least_share_of_step = 0.015;
    double least_excess_seconds = 200e-6;
    // An episode that cost less than this share of the rank's worst must not date the fault.
    double least_share_of_worst = 0.05;
    // The steps before an inner episode are no part of the fault if their effect is this many times
    // smaller. The same ratio tells a rank that got slower from one whose peers got faster.
    double negligible_effect_ratio = 3;
    // The inner episode must also hold this share of the time that the outer one has lost.
    double core_share_of_loss = 0.5;

    // Another process on the same core or cache can slow code by up to these effects. That passes
    // within seconds or, on shared CPUs, when the scheduler next moves the rank.
    double noisy_neighbour_effect = 0.6;
    double shared_core_effect = 0.75;
    double brief_seconds = 2;
    double brief_share_of_run = 0.25;
    size_t steps_on_one_core = 50;
    // A neighbour cannot make a rank sleep, so it is ruled out if this share of the extra time is
    // spent off the CPU.
    double off_cpu_share = 2.0 / 3;

    // A rank is short of CPU if it waits for one for this share of its own work, and this many
    // times as long as its peers. Waiting that all ranks share says nothing about any of them.
    double starved_share_of_work = 0.25;
    double starved_times_peers = 5;
    // The peers' waiting is taken at this quantile, so a few that wait as long do not excuse it.
    double starved_peers_quantile = 0.8;

    // Ranks whose faults began this close together, or within a tenth of the run, share a finding.
    size_t same_onset_steps = 10;
  } slow_rank;

  // A rank that is too little slower to be blamed, but too much for the job to be called healthy.
  struct NearMiss {
    // This is more than healthy devices differ by, and less than a rank that is 10% slow shows.
    double least_effect = 0.06;
    // It is looked for in this last share of the run, since a fault may have just begun.
    double recent_share = 1.0 / 3;
  } near_miss;

  // What a finding's evidence mentions.
  struct Evidence {
    // A finding is "in" a phase that explains this share of the excess. Phases that explain less
    // than the second share are not listed.
    double dominant_phase = 0.8;
    double noticeable_phase = 0.1;
    // The extra time is called on or off the CPU only if this share of it is.
    double mostly_on_or_off_cpu = 0.75;
    // The peers' waiting is cited if it mirrors this share of the rank's extra time.
    double peers_wait = 0.25;
    double visible_wait = 0.05;  // of a step, for a group to be shown as waiting for one rank
  } evidence;

  struct StageImbalance {
    // Layers come in whole numbers, so stages are never quite equal. A stage is heavy from this
    // many times the median stage's work.
    double heavy_ratio = 1.15;
    double heavy_ratio_on_shared_cpus = 1.3;
    // Where most stages are heavy, the median is too. They are then compared with the lightest, if
    // the heaviest has this many times the mean.
    double worth_balancing = 1.12;
    // Moving layers for less than this is not worth a restart.
    double least_slowdown = 1.04;
  } stage_imbalance;

  struct DataImbalance {
    // Plain noise makes the slowest of many ranks a few percent late in every step.
    double least_slowdown = 1.05;
    // Two measures of the same batch, such as its forward and backward time, must each vary by this
    // much, and rise together. A longer batch raises both, while a pause hits only one.
    double least_spread = 0.05;
    double least_spread_on_shared_cpus = 0.2;
    double least_correlation = 0.75;
    size_t least_pairs = 16;
    // The two measures of a long batch agree if neither is this many times the other.
    double agreement_ratio = 2;
    // The fault began during the run if the waste before that point was under this share of it.
    double share_before_onset = 0.5;
    // The optimizer's work does not depend on the batch. If its time follows forward's this
    // closely, it is the machine that is slow at times.
    double machine_correlation = 0.4;
    // A rank's experts are busy from this many times the mean load. They explain the waiting if the
    // busiest rank is also the slowest in this share of the steps.
    double busy_expert_ratio = 1.1;
    double busiest_is_slowest = 0.6;
  } data_imbalance;

  // Notes on uneven work that no finding explains.
  struct UnevenWork {
    // A rank has much less work than the others below this share of theirs, and this many standard
    // deviations under it. That suggests that it has another role.
    double much_less_work = 0.8;
    double much_less_deviations = 4;
    // One rank is mentioned if it held the others up for this share of the run, and caused this
    // share of all such delay.
    double held_up_share_of_run = 0.04;
    double held_up_share_of_delay = 0.8;
    // Delay that moves from rank to rank is mentioned from this slowdown, well past plain noise.
    double rotating_slowdown = 1.25;
  } uneven_work;

  // The test that dates a lasting rise in a series.
  struct ChangePoint {
    // Each side needs enough values for a median and a spread.
    size_t least_on_each_side = 8;
    // The best of many splits is chosen, so the usual two or three standard errors would be met by
    // chance.
    double standard_errors = 6;
  } change_point;

  // Faults that slow all ranks alike.
  struct SharedFaults {
    // Less than this much of a step is within the jitter of a host's timers.
    double least_seconds = 1e-3;
    // A rise that has lasted less than this, and under this share of the run, may be a passing
    // load.
    double brief_seconds = 2;
    double brief_share_of_run = 0.25;
    // Steps shorter than this, when timed on the host, swing with whatever else the machine does.
    // They, and ranks on shared CPUs, are held to the thresholds marked "noisy".
    double short_step_seconds = 0.1;

    // Some time on input is normal. It is a fault from this share of a step, or from the lower
    // share once it has grown by this ratio.
    double input_share = 0.3;
    double input_share_after_a_rise = 0.15;
    double input_rise_ratio = 3;

    // The shortest wait must grow by this ratio, and by this share of a step.
    double network_rise_ratio = 1.3;
    double network_share = 0.05;
    double network_share_if_noisy = 0.15;
    // In a pipeline that cannot be replayed, more work lengthens the bubbles too. So the network is
    // not blamed if work has grown by this ratio.
    double network_most_work_ratio = 1.05;

    // Collectives run on threads that need a CPU too, and a rank's delay is passed on to its peers.
    // So a rise is put down to a busy machine if a rank's own waiting for a CPU has grown by this
    // share of it.
    double contention_share = 0.15;

    // How much longer steps must have become. Clocks and caches drift by a few percent. A noisy
    // host can add over half, but cannot make a rank sleep.
    double slowdown_ratio = 1.08;
    double slowdown_ratio_if_noisy = 1.7;
    double slowdown_ratio_if_noisy_and_asleep = 1.2;
    // A slowdown is put down to sleeping, or to own work, if that explains this share of it.
    double explaining_share = 0.5;
    // A slowdown that begins within this many steps of another finding, and is under this share of
    // its size, may be what the estimate of that one has left over.
    double same_onset_steps = 5;
    double leftover_share = 0.5;

    // A load on the machine comes and goes too. So a rise that is over must have been this many
    // times the least, for this many steps and seconds.
    double times_least_once_over = 2;
    size_t least_steps_once_over = 10;
    // Under accumulation, this share of the slow collectives must be the same number of steps
    // apart.
    double regular_share = 0.7;
  } shared_faults;

  struct Pauses {
    // A rank pauses in a step if it works longer than usual by this share of a step, this many
    // seconds, and this many deviations of its own work, while the other ranks do not.
    double share_of_step = 0.25;
    double least_seconds = 0.005;
    double deviations = 6;
    // Anything may happen once or twice.
    size_t least_episodes = 4;
    // What they must cost together, without the longest. Collections are timed, and need less.
    double least_slowdown = 1.05;
    double least_slowdown_if_noisy = 1.12;
    double least_slowdown_of_collections = 1.03;
    // One rank, one phase or the collector is named if it has this share of the time.
    double named_share = 0.7;
    // They are over once there has been none for this many times the longest gap between two.
    double times_longest_gap = 3;
  } pauses;

  struct MemoryGrowth {
    // The first part of an attempt is warm-up. The rest must have this many readings.
    double warm_up_share = 0.2;
    size_t least_points = 5;
    // Over that rest it must grow by this much, and by this share of where it began.
    double least_bytes = 48 << 20;
    double least_share = 0.05;
    // On a large host, that much is a cache that has only begun to fill. So it must also have taken
    // this share of what is free.
    double least_share_of_free = 0.001;
    // In each quarter it must grow at this share of its mean rate, or it is a jump or a cache that
    // levels off.
    double least_share_of_rate = 0.5;
    // Growth that takes longer than this to reach a known limit harms no job.
    double most_seconds_left = 30 * 86'400;
  } memory_growth;

  struct Fingerprints {
    // Different GPUs may round differently. This is two units in the last place of a float.
    double tolerance = 2.4e-7;
    // Replicas have drifted once they differ this many times in a row.
    size_t least_unequal = 3;
    // Inputs are duplicates once they are equal this many times in a row. Half of those must differ
    // from one another, or the job may simply train on a constant.
    size_t least_equal = 8;
  } fingerprints;

  // Whether one run is slower than another.
  struct Comparison {
    // Steps are averaged in this many stretches, whose spread shows drift as well as noise.
    size_t stretches = 10;
    double standard_errors = 3;
    // Two launches of one job differ by up to this much, however steady each is.
    double least_share = 0.015;
    // A phase is named if it has this share of the difference.
    double explaining_share = 0.5;
  } comparison;

  struct Hang {
    // The user's own allowance, which replaces the next two.
    std::optional<double> given_seconds{};
    // A job hangs once it has stood still this long, and this many times its slow steps (their
    // quantile below). Storage and garbage collection can stall a healthy job for seconds.
    double least_seconds = 10;
    double times_slow_step = 5;
    double slow_step_quantile = 0.99;
    // A job whose own timeout has fired has said itself that the wait was too long.
    double least_seconds_after_timeout = 2;
    // A first step may compile, and the first checkpoint or evaluation may take minutes.
    double seconds_for_start_or_pause = 600;
    // A later one gets this many times a long earlier one, and enough for a hiccup of the storage.
    double times_long_pause = 5;
    double long_pause_quantile = 0.75;
    double least_seconds_for_pause = 30;
    // A single earlier one may have saved only something small.
    double least_seconds_for_second_pause = 120;
    // A pause gets a note from this many times a long earlier one, and this many seconds.
    double times_long_pause_for_note = 1.5;
    double least_seconds_for_note = 5;
    // Ranks start within seconds of each other, even where imports come from a network filesystem.
    double seconds_to_join = 40;
    // These first steps do not count towards how long a slow step takes.
    size_t warm_up_steps = 2;
    // Ranks come to a stop at slightly different moments, so each need only have stood still for
    // this share of the allowance.
    double share_for_every_rank = 0.8;
    // A rank has gone silent if its journal ends this share of the allowance before the others'.
    double silent_share = 0.5;
    // To end a job takes more than to report it. It must have stood still this long, unless the
    // user has given an allowance.
    double least_seconds_to_act = 20;
    // A rank that is busy may be compiling, or spinning for ever. After this long it is the latter.
    double seconds_to_act_on_busy_rank = 600;
  } hang;

  struct Crash {
    // Ranks that were killed this close together were killed as a whole job, and no one of them
    // is the cause.
    double at_once_seconds = 0.05;
    // An XID is tied to a rank's end within these times. NVML may report it only after the end.
    double xid_before_end_seconds = 60;
    double xid_after_end_seconds = 3;
  } crash;

  // Which function a slow rank's extra time is in.
  struct Samples {
    // With fewer samples of its own work, or of its peers', nothing is said.
    double least_samples = 10;
    // A function is named if it has this share of the extra time.
    double least_share = 0.25;
    // The share is given as a figure if it is this many standard errors from nothing.
    double standard_errors = 2;
    // The peers hardly run a line if it takes them less than this share of the rank's time in it.
    double share_of_peers = 0.2;
    // The extra time is on the device if the host's threads clearly show less than this share of
    // it.
    double least_share_on_host = 0.33;
  } samples;

  struct Divergence {
    // The loss is judged by its medians in windows of a twentieth of the run, within these bounds.
    size_t least_window = 10;
    size_t most_window = 200;
    // A rise must be this share of the best level, and this many standard deviations of its noise.
    // A loss near zero doubles easily, so it must also undo this share of what training had gained.
    double share_of_best = 0.25;
    double deviations = 3;
    double share_of_gain = 0.1;
    // Where the gain is this many deviations, this share of it will do in place of the first share.
    double deviations_of_clear_gain = 30;
    double share_of_clear_gain = 1.0 / 3;
    // A loss that never fell may wander, so its rise must be sudden, or else be the whole of its
    // level and this many deviations of all its history. One whose target moves must explode: rise
    // by this many times the largest size that it usually had.
    double deviations_of_history = 6;
    double times_size_if_target_moves = 10;
    // This many values in a row at the old level show that the rise had not yet begun.
    size_t values_before_onset = 3;
    // A curve is broken from where this share of its values are NaN or infinite, with at most this
    // gap between them.
    double broken_share = 0.9;
    size_t broken_gap = 2;
    // Mixed precision overflows now and then. A curve that has come back before is given this many
    // values to do so again.
    size_t values_to_recover = 3;
  } divergence;

  struct LossSpike {
    // A value is held against the median of so many before it. Noise is taken from a longer
    // history.
    size_t level_values = 20;
    size_t history_values = 300;
    size_t least_history = 30;
    // A spike lasts while the loss is this many deviations above that level.
    double raised_deviations = 5;
    // A hard batch raises a single value. So its peak must be far higher than that of a spike which
    // lasts, both in deviations and against the history's own largest jumps (their 99th
    // percentile).
    size_t lasting_values = 2;
    double deviations = 10;
    double times_largest = 3;
    double deviations_if_brief = 30;
    double times_largest_if_brief = 8;
    // It must also matter: by this share of the level, or of what training had gained. A loss near
    // zero doubles easily, so the last share is needed in any case.
    double share_of_level = 0.2;
    double share_of_gain = 0.1;
    double least_share_of_gain = 0.02;
    // After this many values a spike is over, and one that has stopped recovering is a divergence.
    size_t values_until_over = 100;
    size_t values_to_recover = 30;
  } loss_spike;

  // A long run's speed is judged a chapter at a time.
  struct Chapters {
    // A fault near its threshold is not seen in every chapter. Within so many it is the same one.
    size_t most_between_sightings = 3;
    // Of the faults that are over, only so many of the costliest are remembered.
    size_t most_faults_over = 256;
  } chapters;

  struct Goodput {
    // A single step is a stall if it is this much too long, in seconds and in median steps.
    double stall_seconds = 5;
    double stall_times_usual = 5;
    // From this many stalls, the findings about speed have already counted them.
    size_t recurring_stalls = 5;
  } goodput;

  struct Hardware {
    // A GPU throttles briefly under any load. It is a fault in this many samples, and this share.
    size_t least_throttled_samples = 3;
    double least_throttled_share = 0.25;
    // A few corrected ECC errors are normal. This many are a sign of failing memory.
    double many_corrected_errors = 1000;
    // A slow rank's readings are cited if they differ from its peers' by more than healthy GPUs do.
    double lower_clock_ratio = 0.95;
    double hotter_celsius = 10;
    double cpu_throttled_percent = 10;
  } hardware;
};

inline constexpr Thresholds kDefaultThresholds{};

// The settings must outlive the result.
inline Thresholds thresholds_for(const schema::Settings& settings) {
  Thresholds thresholds;
  thresholds.hang.given_seconds = settings.hang_seconds;
  thresholds.least_reported_slowdown = 1 + settings.min_slowdown_percent.value_or(0) / 100;
  thresholds.ignored_kinds = settings.ignored_kinds;
  return thresholds;
}

}  // namespace stepwatch::analysis
