#include "recorder/redact.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace stepwatch::recorder {
namespace {

TEST(Redact, HidesSecretsInText) {
  const std::pair<std::string, std::string> cases[] = {
      {"postgres://me:pw@db:5432/x", "postgres://me:[redacted]@db:5432/x"},
      {"s3://AK:se/cr+et@bucket/key", "s3://AK:[redacted]@bucket/key"},
      {"https://me:p@ss@host/a@b", "https://me:[redacted]@host/a@b"},
      {"https://h/x?a=1&X-Amz-Signature=abc&b=2", "https://h/x?a=1&X-Amz-Signature=[redacted]&b=2"},
      {"https://h/x?key=abc", "https://h/x?key=[redacted]"},
      {"train --hf-token abc --lr 3", "train --hf-token [redacted] --lr 3"},
      {"DB_PASSWORD='two words' run", "DB_PASSWORD='[redacted]' run"},
      {R"({"apiKey": "abc"})", R"({"apiKey": "[redacted]"})"},
      {"Authorization: Bearer abc.def", "Authorization: Bearer [redacted]"},
      {"Authorization: Basic dXNlcg==", "Authorization: Basic [redacted]"},
      {"bad config, password: hunter2", "bad config, password: [redacted]"},
      {"use hf_" + std::string(30, 'a') + " now", "use [redacted] now"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(redact_text(text), expected);
}

TEST(Redact, LeavesLookAlikes) {
  for (const char* text :
       {"--max_tokens 512 --tokenizer gpt2 --eos-token </s>", "token=50", "https://host:8080/a@b",
        "git@host:repo", "ssh://git@host/repo", "hf_causal_lm_for_pretraining",
        "the password is wrong", "--use-auth-token --lr 3", "key=value", "think_token=<think>",
        "signature=serving_default", "password_file=/run/x"}) {
    EXPECT_EQ(redact_text(text), text);
  }
}

TEST(Redact, HidesValuesUnderSecretKeys) {
  Json config = parse_json(R"({"db": {"password": 1234, "user": "me"}, "secrets": {"a": ["x"]},
    "token": "abc", "max_tokens": 7, "pad_token": "<pad>", "use_auth_token": true, "api_key": null,
    "argv": ["--token", "abc", "next"]})");
  redact_settings(config);
  EXPECT_EQ(config, parse_json(R"({"db": {"password": "[redacted]", "user": "me"},
    "secrets": {"a": ["[redacted]"]}, "token": "[redacted]", "max_tokens": 7, "pad_token": "<pad>",
    "use_auth_token": true, "api_key": null, "argv": ["--token", "[redacted]", "next"]})"));
}

TEST(Redact, HidesWholeWordsOfACommand) {
  EXPECT_EQ(redact_command({"train", "--password=a b;c", "--api-key", "x y", "--lr", "1"}),
            (std::vector<std::string>{"train", "--password=[redacted]", "--api-key", "[redacted]",
                                      "--lr", "1"}));
}

RC_GTEST_PROP(Redact, NeverLeaksAPasswordWhateverSurroundsIt, ()) {
  const auto noise = rc::gen::container<std::string>(rc::gen::elementOf(std::string("a-_:/@= ?&")));
  const std::string text = *noise + " x password=hunter2 " + *noise;
  RC_ASSERT(redact_text(text).find("hunter2") == std::string::npos);
}

}  // namespace
}  // namespace stepwatch::recorder
