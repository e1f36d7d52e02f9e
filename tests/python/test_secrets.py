"""Made-up secrets in every place where stepwatch writes, beside ordinary prompts and code."""

import json
import random
import string

import pytest
import zstandard

random_text = random.Random(0)


def made_up(length, prefix=""):
    return prefix + "".join(random_text.choices(string.ascii_letters + string.digits, k=length))


# Each has a place for a secret, which only its surroundings give away.
TEXTS_WITH_SECRETS = [
    "export HF_TOKEN={}",
    "OPENAI_KEY={} python train.py",
    "upload --api-key {} --retries 3",
    "upload --api-key={}",
    "Command '['upload', '--api-key', '{}']' returned non-zero exit status 1.",
    'args=("login", "--token", "{}")',
    "{{'password': '{}', 'user': 'me'}}",
    '{{\\"client_secret\\": \\"{}\\"}}',
    "Namespace(lr=0.1, wandb_key='{}')",
    'os.environ["ANTHROPIC_API_KEY"] = "{}"',
    "aws_secret_access_key = {}",
    "  db_password: {}",
    "Authorization: Bearer {}",
    "curl -H 'x-api-key: {}' https://host/",
    "Incorrect API key: {}. Check your settings.",
    "my password is {}",
    "postgres://me:{}@db:5432/runs",
    "https://host/file?X-Amz-Signature={}&expires=1",
    "https://host/file?token={}",
    "use hf_{} now",
    r"'first line\nhf_{}'",
    "{{'api_keys': ['a', '{}']}}",
    "api_key: str = '{}'",
    "  wandb_api_key ............ {}",
    "| api_key | {} |",
    "curl -u bob:{} https://host/",
    "wandb login {}",
    "Incorrect API key provided: {}",
    r"password='ab\'{}'",
    "password=ab&{}",
    "https://hooks.slack.com/services/T01/B01/{}",
]

ORDINARY_TEXTS = [
    "Predict the next token: Paris",
    "The secret: practice daily",
    "Secret: patience",
    "Token: Paris",
    "token: the logprob: -0.25",
    "token=Paris rank=3",
    '{"token": "Paris", "logprob": -0.1}',
    "if token == '(':",
    "token = tokens[i]",
    'token = "hello"',
    'cls_token = "[CLS]"',
    "class_token: cls",
    "password = getpass.getpass()",
    "def login(user: str, password: str) -> None:",
    "client = OpenAI(api_key=api_key)",
    'client = OpenAI(api_key=os.environ["OPENAI_API_KEY"])',
    "from_pretrained(name, token=args.hf_token, use_auth_token=True)",
    'headers = {"Authorization": f"Bearer {token}"}',
    "self.secret = secret",
    'fields = ["password", "username"]',
    "sorted(rows, key=lambda row: row[0])",
    "export HF_TOKEN=$HF_TOKEN",
    "Set api_key=<your key> first",
    "He was the bearer of bad news",
    "The key: keep your password safe",
    "Forgot your password: click the link below",
    "A strong password is important",
    "Q: What is the secret? A: Nobody knows.",
    "Authorization: required for all visitors",
    "Cookie: a small sweet biscuit",
    "tokens/s: 51200 max_tokens=512 eos_token=</s>",
    "KeyError: 'model.layers.10.self_attn.q_proj.weight'",
    "missing key: model.layers.10.mlp.weight",
    "commit 3f2a9b1c4d5e6f708192a3b4c5d6e7f801234567",
    "time/token: 23.45ms sec/token=1.2e-05",
    "self.password=password",
    'print("password=" + typed + " for " + user)',
    "http://localhost:{port}/a?mail=bob@example.com http://[::1]:8000/u/@bob",
    "hf_AutoModelForCausalLM",
    "python -u train.py; docker run -u 1000:1000 image",
    "/work/3f9a8c2b7d1e4f60a5b3/imagenet1k-train/0.tar",
    "密码是什么: 不知道",
]

ORDINARY_SETTINGS = {
    "class_token": "cls",
    "pad_token": "<pad>",
    "mask_token": "[MASK]",
    "boundary_token": "wall",
    "max_tokens": 512,
    "tracking_keys": ["loss", "accuracy"],
    "api_key_file": "keys-v2.txt",
    "metric_key": "top5_accuracy",
    "text_key": "caption_v2",
    "cache_key": "3f2a9b1c4d5e6f708192a3b4c5d6e7f8",
    "use_auth_token": True,
}

EVERYWHERE = """
    import json
    texts, settings = json.load(open("given.json"))
    run = stepwatch.init("r", config={**settings, "texts": texts}, tags=texts, logs=True)
    run.log_metadata({**settings, "texts": texts})
    run.event("sample", **settings, texts=texts)
    run.log_table("samples", ["n", "text"], list(enumerate(texts)))
    run.log_table("settings", list(settings), [list(settings.values())])
    for text in texts:
        print(text)
    error = ValueError("\\n".join(texts))
    error.texts = texts
    raise error
"""


def all_bytes_written(work):
    """With what is compressed unpacked, and what readers make of it."""
    work.until(lambda: not work.agents())
    work.cli("export", "--format", "jsonl", "--out", work.dir / "tables")
    work.cli("report", "r", "--out", work.dir / "report.html")
    files = [*work.dir.rglob("*"), *(work.folder / "logs").rglob("*")]
    contents = [path.read_bytes() for path in files if path.is_file()]
    magic = zstandard.FRAME_HEADER
    for content in list(contents):
        for frame in content.split(magic)[1:]:
            contents.append(zstandard.ZstdDecompressor().decompressobj().decompress(magic + frame))
    return b"".join(contents)


def record_everywhere(work, texts, settings, env=None, arguments=()):
    (work.folder / "given.json").write_text(json.dumps([texts, settings]))
    work.python(EVERYWHERE, *arguments, exit_code=1, env=env)


def test_no_secret_is_stored(work):
    secrets = [made_up(24) for _ in TEXTS_WITH_SECRETS]
    names = ["OPENAI_KEY", "password", "hf_token", "clientSecret", "VENDOR_KEY", "vendor_token"]
    names += ["api_key_prod", "password_db", "api_tokens", "redis_pass", "pass", "github_pat"]
    settings = {name: made_up(20) for name in names}
    from_environment, key_body = made_up(32), made_up(64)
    texts = [
        *map(str.format, TEXTS_WITH_SECRETS, secrets),
        f"401: {from_environment} was refused",
        f"-----BEGIN RSA PRIVATE KEY-----\n{key_body}\n-----END RSA PRIVATE KEY-----",
    ]
    record_everywhere(work, texts, settings, env={"WANDB_API_KEY": from_environment})
    record_everywhere(work, [], {}, arguments=texts[:-2])
    written = all_bytes_written(work)
    assert b"--retries 3" in written
    assert [
        text
        for text in [*texts, *settings.values()]
        for secret in [*secrets, *settings.values(), from_environment, key_body]
        if secret in text and secret.encode() in written
    ] == []


def test_a_failed_commands_secret_is_in_no_part_of_its_exception(work):
    work.unchanged(
        """
        import subprocess, stepwatch
        stepwatch.init(config={"login": {"password": "tiger-lily-77"}})
        print("logging in with", "tiger-lily-" + "77")
        subprocess.run(["false", "--api-key", "plainword"], check=True)
        """,
        exit_code=1,
    )
    written = all_bytes_written(work)
    assert b"CalledProcessError" in written
    assert b"plainword" not in written
    assert b"tiger-lily" not in written


def table(work, name):
    query = "select data ->> 'rows' from events where data ->> 'name' = ?"
    return json.loads(work.value(query, name))


def test_no_ordinary_text_is_changed(work):
    env = {"PWD": "/work/3f9a8c2b7d1e4f60a5b3", "DATASET_KEY": "imagenet1k-train"}
    record_everywhere(work, ORDINARY_TEXTS, ORDINARY_SETTINGS, env)
    expected = {**ORDINARY_SETTINGS, "texts": ORDINARY_TEXTS}
    assert work.field("config")["texts"] == ORDINARY_TEXTS
    assert work.field("config") == expected
    assert [text for _, text in table(work, "samples")] == ORDINARY_TEXTS
    assert work.rows("select text from logs where stream = 'stdout'") == [
        (text,) for text in ORDINARY_TEXTS
    ]
    assert b"[redacted]" not in all_bytes_written(work)


@pytest.mark.parametrize(
    ("column", "cell", "is_kept"),
    [("password", "swordfish", False), ("token", "Paris", True), ("token", made_up(30), False)],
)
def test_a_tables_cell_is_judged_by_its_column(work, column, cell, is_kept):
    work.python(f"stepwatch.init('r').log_table('t', ['word', {column!r}], [['secret', {cell!r}]])")
    assert table(work, "t") == [["secret", cell if is_kept else "[redacted]"]]


def test_the_user_adds_and_exempts_names(work):
    env = {"STEPWATCH_SECRET_NAMES": "db_login, *_DSN", "STEPWATCH_PLAIN_NAMES": "secret"}
    settings = {"db_login": "abc", "main_dsn": "abc", "secret": "word"}
    record_everywhere(work, ["--db-login xyz", "secret=word"], settings, env=env)
    assert work.field("config") == {
        "db_login": "[redacted]",
        "main_dsn": "[redacted]",
        "secret": "word",
        "texts": ["--db-login [redacted]", "secret=word"],
    }
