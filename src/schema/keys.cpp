#include "schema/keys.h"

#include <tuple>

#include "schema/words.h"

namespace stepwatch::schema {
namespace {

constexpr std::string_view kLossWords[] = {"loss", "losses"};
// With one of these a key is a factor that is applied to a loss.
constexpr std::string_view kFactorWords[] = {"scale",   "scaled",     "scaler",  "scales",
                                             "scaling", "weight",     "weights", "coef",
                                             "coeff",   "coefficient"};

// People often join "loss" to the word before it, so "trainloss" is read as "train loss" and
// "valloss" as "val loss". A single letter is no such word, which leaves "gloss" and "floss" alone.
std::string with_loss_apart(std::string_view name) {
  constexpr std::string_view kLoss = kLossWords[0];
  std::string apart;
  for (std::string word : words_of(name)) {
    if (word.ends_with(kLoss) && word.size() > kLoss.size() + 1)
      word.insert(word.size() - kLoss.size(), " ");
    apart += word + " ";
  }
  return apart;
}

}  // namespace

std::string key_of_phase(std::string_view phase) {
  std::string name = std::string(key::kPhasePrefix).append(phase);
  // A phase may be called "step", after the optimizer's method, but that key is the whole step's.
  return name == key::kStepTime ? name + "_phase" : name;
}

bool is_loss(std::string_view name) {
  return is_job_key(name) && has_any_word(with_loss_apart(name), kLossWords);
}

std::optional<std::string> choose_loss_key(const std::vector<std::string>& keys) {
  // With one of these it is another data set's loss, or a side term.
  constexpr std::string_view kExcluding[] = {"val",     "valid",      "validation", "valset",
                                             "eval",    "evaluation", "test",       "testing",
                                             "testset", "aux",        "auxiliary"};
  // These words do not narrow a loss down to one of its terms, as "kl" or "policy" would.
  constexpr std::string_view kGeneral[] = {"loss", "train", "training", "total",
                                           "lm",   "step",  "batch",    "metrics"};
  std::optional<std::tuple<ptrdiff_t, size_t, std::string>> best;
  for (const std::string& name : keys) {
    const std::string words = with_loss_apart(name);
    if (!is_loss(name) || has_any_word(words, kExcluding) || has_any_word(words, kFactorWords))
      continue;
    const auto specific_words = std::ranges::count_if(
        words_of(words), [&](const std::string& word) { return !is_one_of(word, kGeneral); });
    if (std::tuple candidate(specific_words, name.size(), name); !best || candidate < *best)
      best = std::move(candidate);
  }
  return best ? std::optional(std::get<std::string>(*best)) : std::nullopt;
}

bool has_moving_target(std::string_view name) {
  constexpr std::string_view kWords[] = {
      "g",   "gen",   "generator", "d",      "disc", "discriminator", "adv", "adversarial",
      "gan", "actor", "critic",    "policy", "pg",   "value",         "q",   "td"};
  return has_any_word(with_loss_apart(name), kWords);
}

bool lower_is_better(std::string_view name) {
  constexpr std::string_view kWords[] = {
      "loss",    "losses",  "error", "errors", "err",   "perplexity", "ppl",
      "seconds", "latency", "mse",   "rmse",   "msle",  "mae",        "mape",
      "smape",   "wer",     "cer",   "eer",    "nll",   "ce",         "xent",
      "bpb",     "bpc",     "bpd",   "fid",    "lpips", "ece",        "regret"};
  return has_any_word(with_loss_apart(name), kWords) ||
         joined_words(name).ends_with("crossentropy");
}

std::string_view best_by_name(std::string_view name) {
  constexpr std::string_view kScores[] = {"accuracy", "acc",       "f1",     "auc",
                                          "auroc",    "precision", "recall", "bleu",
                                          "rouge",    "reward",    "score"};
  return lower_is_better(name) ? "min" : has_any_word(name, kScores) ? "max" : "";
}

std::optional<std::string> choose_headline_key(const std::vector<std::string>& keys) {
  if (auto loss = choose_loss_key(keys)) return loss;
  std::optional<std::tuple<bool, bool, size_t, std::string>> best;
  for (const std::string& name : keys) {
    if (!is_job_key(name) || name == key::kGarbageCollectionSeconds ||
        has_any_word(name, kFactorWords))
      continue;
    if (std::tuple candidate(!is_loss(name), best_by_name(name).empty(), name.size(), name);
        !best || candidate < *best)
      best = std::move(candidate);
  }
  return best ? std::optional(std::get<std::string>(*best)) : std::nullopt;
}

}  // namespace stepwatch::schema
