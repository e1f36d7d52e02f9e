"""Other trackers' logs, against what their own libraries read."""

import json
import math

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.compat.proto import event_pb2, summary_pb2, tensor_pb2
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_ndarray

COLUMNS = "key, step, iif(is_nan, 'NaN', value)"


def points(work, run="t", view="all_metrics"):
    return sorted(work.rows(f"select {COLUMNS} from {view} where run = ?", run), key=repr)


def as_points(triples):
    return sorted(
        (
            (key, int(step), "NaN" if math.isnan(value) else float(value))
            for key, step, value in triples
        ),
        key=repr,
    )


def tensorboards_points(*files):
    plugins = {}
    return as_points(
        (value.tag, event.step, make_ndarray(value.tensor).item())
        for file in files
        for event in EventFileLoader(str(file)).Load()
        for value in event.summary.value
        if plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name) == "scalars"
    )


def test_the_public_logs_have_the_values_that_their_libraries_read(work, shared_data):
    folder = shared_data / "logs"
    files = sorted(folder.glob("tb-*/*tfevents*"))
    for index, file in enumerate(files):
        work.cli("import", file, "--name", index)
        assert points(work, str(index)) == tensorboards_points(file) != []
    work.cli("import", files[0].parent, "--name", "both")
    assert points(work, "both", "metrics") == tensorboards_points(*files)

    from transformers import TrainerState

    [state] = folder.glob("hf-*/trainer_state.json")
    work.cli("import", state.parent, "--name", "hf")
    history = TrainerState.load_from_json(state).log_history
    assert points(work, "hf") == as_points(
        (key, entry["step"], value)
        for entry in history
        for key, value in entry.items()
        if key != "step"
    )

    [table] = folder.glob("lightning-*/metrics.csv")
    work.cli("import", table, "--name", "csv")
    melted = pd.read_csv(table, dtype=str).map(float).melt("step").dropna()
    assert points(work, "csv") == as_points(
        zip(melted.variable, melted.step, melted.value, strict=True)
    )


def test_a_folder_from_torchs_summary_writer_with_a_restart_and_a_torn_record(work):
    work.python(
        """
        import torch
        from torch.utils.tensorboard import SummaryWriter
        with SummaryWriter("logs/train") as writer:
            for step in range(10):
                writer.add_scalar("Loss/total", step / 3, step)
                writer.add_scalar("new", step / 3, step, new_style=True)
                writer.add_scalar("exact", step / 3, step, new_style=True, double_precision=True)
            writer.add_scalar("nan", float("nan"), 9)
            writer.add_histogram("weights", torch.ones(3), 1)
            writer.add_text("note", "hello", 1)
        with SummaryWriter("logs/train", purge_step=5) as writer:
            for step in range(6, 9):
                writer.add_scalar("Loss/total", -step, step)
        with SummaryWriter("logs/eval") as writer:
            writer.add_scalar("Loss/total", 7, 2)
        """
    )
    files = sorted(work.folder.glob("logs/train/*"))
    files[1].write_bytes(files[1].read_bytes()[:-3])
    output = work.cli("import", "logs").stdout
    for skipped in ("histograms: 1", "text: 1", "cut short: 1"):
        assert skipped in output
    assert points(work, "logs/train") == tensorboards_points(*files)
    assert work.rows("select key, step from metrics where run = 'logs/train' and step > 4") == [
        ("Loss/total", 6),
        ("Loss/total", 7),
    ]
    assert work.rows("select name, status, attempts, step from runs") == [
        ("logs/eval", "finished", 1, 2),
        ("logs/train", "finished", 2, 7),
    ]
    assert work.rows("select * from findings") == []
    before = work.value("select count(*) from all_metrics")
    assert [run["already_imported"] for run in work.json("import", "logs/")["runs"]] == [True, True]
    assert work.value("select count(*) from all_metrics") == before


def write_events(path, tensors):
    with path.open("wb") as file:
        for step, tensor in enumerate(tensors):
            value = summary_pb2.Summary.Value(tag="x", tensor=tensor_pb2.TensorProto(**tensor))
            if step == 0:
                value.metadata.plugin_data.plugin_name = "scalars"
            event = event_pb2.Event(step=step, wall_time=1.7e9 + step, summary={"value": [value]})
            RecordWriter(file).write(event.SerializeToString())


def test_every_form_of_a_scalar_tensor_is_read_and_damage_costs_one_record(work):
    path = work.folder / "events.out.tfevents.1"
    write_events(
        path,
        [
            {"dtype": 1, "float_val": [0.1]},
            {"dtype": 2, "double_val": [0.1]},
            {"dtype": 1, "tensor_content": b"\0\0\x20\xc0"},
            {"dtype": 9, "int64_val": [-5]},
            {"dtype": 3, "int_val": [-6]},
            {"dtype": 19, "half_val": [0x3E00]},
            {"dtype": 1, "float_val": [0]},
        ],
    )
    work.cli("import", path, "--name", "t")
    assert points(work) == tensorboards_points(path)
    assert work.value("select min(time) from metrics") == 1.7e9
    whole = path.read_bytes()
    for place in range(70, len(whole), 9):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x40]) + whole[place + 1 :])
        result = work.json("import", path, "--name", place)
        assert (result["points"], sum(result["skipped"].values())) == (6, 1)


CLEAN = "epoch,step,train_Loss,val acc\n0,0,0.5,\n0,1000,1e-05,0.25\n1,2000,nan,-inf\n"
EXPECTED = as_points(
    [
        ("epoch", 0, 0),
        ("epoch", 1000, 0),
        ("epoch", 2000, 1),
        ("train_Loss", 0, 0.5),
        ("train_Loss", 1000, 1e-5),
        ("train_Loss", 2000, math.nan),
        ("val acc", 1000, 0.25),
        ("val acc", 2000, -math.inf),
    ]
)
LINES = [
    {"epoch": 0, "step": 0, "train_Loss": 0.5, "val acc": None},
    {"epoch": 0, "step": 1000, "train_Loss": 1e-5, "val acc": 0.25},
    {"epoch": 1, "step": 2000, "train_Loss": math.nan, "val acc": -math.inf},
]
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "saved by a spreadsheet": "\ufeffSteps\r\nMy run,,,\r\n\r\n"
    + CLEAN.replace("\n", "\r\n,,,\r\n").replace("0.25", "25%").replace("1000", '"1,000"'),
    "tabs and capitals": CLEAN.replace(",", "\t")
    .replace("step", "Global Step")
    .replace("0.5\t", "0.5\tN/A"),
    "pandas' index and a total": "".join(
        f"{index},{line}\n" for index, line in zip(["", 0, 1, 2], CLEAN.splitlines(), strict=True)
    )
    + ",,Total,9,9\n",
    "long": "Step,Metric,Value\n"
    + "".join(f"{step},{key},{value}\n" for key, step, value in EXPECTED),
    "json lines": "".join(json.dumps(line) + "\n" for line in LINES),
    "json lines, torn": "\ufeff\r\n"
    + "".join(json.dumps(line).replace('"step"', '"_step"') + "\r\n\r\n" for line in LINES)
    + '{"step": 3',
    "a json list": json.dumps(LINES, indent=1),
    "trainer state": json.dumps({"log_history": LINES, "best_metric": None}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_in_any_usual_form_reads_like_a_clean_one(work, form):
    (work.folder / "t.log").write_bytes(FORMS[form].encode())
    work.cli("import", "t.log")
    assert points(work) == EXPECTED


def test_ranks_runs_times_and_text(work):
    (work.folder / "t.csv").write_text(
        "run,rank,step,timestamp,x,note\na,0,1,1700000000,1,hi\na,1,1,1700000001,2,ho\nb,0,1,,3,\n"
    )
    assert "Skipped cells of 'note' that are not numbers: 2" in work.cli("import", "t.csv").stdout
    assert work.rows("select rank, time, value from metrics where run = 't/a'") == [
        (0, 1.7e9, 1),
        (1, 1.7e9 + 1, 2),
    ]
    (work.folder / "j.jsonl").write_text(
        '{"a": {"b": 1}, "time": 0.5, "api_key": "hidden"}\n{"a": {"b": 2}}\n'
    )
    work.cli("import", "j.jsonl")
    assert points(work, "j") == [("a/b", 0, 1), ("a/b", 1, 2), ("time", 0, 0.5)]
    assert "hidden" not in work.value("select metadata from runs where name = 'j'")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "step,x\n1.5,2\n", "line 2: step '1.5' is not a whole number"),
        ("t.csv", "step,x,x\n1,2,3\n", "the column 'x' twice"),
        ("t.csv", "step,x\n1,a\n", "no numbers to import"),
        ("t.csv", "step;x;y\n1;1,234;0.5\n", "could be a fraction or thousands"),
        (
            "t.jsonl",
            '{"step": 1, "x": 1}\n[2]\n{"step": 3}\n',
            "line 2: this is not a JSON object",
        ),
        ("t.jsonl", '{"step": "late", "x": 1}\n', 'line 1: step "late" is not a whole number'),
        ("t.json", '{\n"log_history": [{"step": 1', "cut short"),
        ("t.tfevents", "step,x\n1,2\n3,4\n", "not a TensorBoard event file"),
    ],
)
def test_a_bad_log_names_its_fault_and_leaves_nothing(work, name, text, message):
    (work.folder / name).write_text(text)
    assert message in work.cli("import", name, exit_code=1).stderr
    assert work.rows("select * from runs") == []


def test_trainers_folders_other_step_columns_and_repeats(work):
    files = {
        "hf/checkpoint-90/trainer_state.json": '{"log_history": [{"step": 90, "x": 1}]}',
        "hf/checkpoint-100/trainer_state.json": '{"log_history": [{"step": 90, "x": 1}, {"step": 100, "x": 2}]}',
        "hf/results_2.json": '{"accuracy": 1}',
        "hf/runs/events.out.tfevents.1": "",
        "pl/version_0/metrics.csv": "step,x,y\n1,2,3\n2,1",
        "keras.csv": "epoch,x\n0,5\n0,6\n",
        "mlflow.csv": "run_id,key,value,step\na,x,1,0\nb,x,2,0\n",
        "wandb.jsonl": '{"_step": 0, "train/global_step": 50, "x": 7}\n{"_st\n',
    }
    for name, text in files.items():
        (work.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (work.folder / name).write_text(text)
    skipped = {
        name: list(work.json("import", name)["skipped"].values())
        for name in ("hf", "pl", "keras.csv", "mlflow.csv", "wandb.jsonl")
    }
    assert skipped == {"hf": [], "pl": [1], "keras.csv": [1], "mlflow.csv": [], "wandb.jsonl": [1]}
    (work.folder / "pl/version_1").mkdir()
    (work.folder / "pl/version_1/metrics.csv").write_text("step,x\n1,9\n")
    work.cli("import", "pl")
    assert work.rows("select run, step, value from metrics where key = 'x' order by run, step") == [
        ("hf", 90, 1),
        ("hf", 100, 2),
        ("keras", 0, 6),
        ("mlflow/a", 0, 1),
        ("mlflow/b", 0, 2),
        ("pl", 1, 2),
        ("pl/version_1", 1, 9),
        ("wandb", 50, 7),
    ]


def test_importing_to_a_server_doubles_nothing(work):
    node = {**work.node(work.serve()), "STEPWATCH_DIR": "unused"}
    (work.folder / "t.csv").write_text(CLEAN)
    assert [work.cli("import", "t.csv", env=node).stdout.split()[0] for _ in range(2)] == [
        "Imported",
        "Already",
    ]
    assert points(work) == EXPECTED
    (work.folder / "t.csv").write_text("step,x\n1,2\n")
    assert "exists" in work.cli("import", "t.csv", env=node, exit_code=1).stderr
    assert not list(work.folder.glob("node-spool/*/*"))
