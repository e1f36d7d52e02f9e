"""Timing tables and traces."""

import random

import pytest

import stepwatch

HEADER = ["step", "rank", "phase", "seconds", "wait"]


def timing_rows(own_seconds, ranks=4, steps=40):
    """Rows for a job in which `own_seconds(step, rank)` gives forward and backward."""
    for step in range(steps):
        own = [own_seconds(step, rank) for rank in range(ranks)]
        end = max(map(sum, own)) + 0.05
        for rank, (forward, backward) in enumerate(own):
            yield [step, rank, "forward", round(forward, 5), 0]
            yield [step, rank, "backward", round(backward, 5), 0]
            yield [step, rank, "sync", round(end - forward - backward, 5), 1]


def with_slow_rank():
    rng = random.Random(1)
    slowed = lambda step, rank: 2 if rank == 2 and step >= 15 else 1  # noqa: E731
    return list(
        timing_rows(lambda *at: (rng.gauss(0.3, 0.003) * slowed(*at), rng.gauss(0.6, 0.006)))
    )


def csv_text(rows, header=HEADER, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [header, *rows])


def diagnose_text(work, text, name="t"):
    (work.folder / "t.csv").write_bytes(text.encode())
    work.cli("import", "t.csv", "--name", name)
    return stepwatch.open().diagnose(name)


def blamed(diagnosis):
    return [(finding["kind"], finding["ranks"]) for finding in diagnosis["findings"]]


@pytest.mark.parametrize(
    ("trace", "finding", "published"),
    [("AR", ("slow_rank", [0]), 1.973), ("ST", ("stage_imbalance", [6, 7]), 1.179)],
)
def test_megatron_traces_get_the_publishers_verdict(work, shared_data, trace, finding, published):
    work.cli("import", shared_data / "traces" / f"trace-{trace}.csv", "--name", trace)
    diagnosis = work.json("diagnose", trace)
    assert blamed(diagnosis) == [finding]
    assert diagnosis["slowdown"] == pytest.approx(published, rel=0.05)
    assert diagnosis["findings"][0]["slowdown"] == pytest.approx(published, rel=0.05)


def test_a_plain_table_gets_a_diagnosis(work):
    [finding] = diagnose_text(work, csv_text(with_slow_rank()))["findings"]
    assert (finding["ranks"], finding["phase"], finding["since_step"]) == ([2], "forward", 15)
    assert finding["lost_seconds"] == pytest.approx(25 * 0.3, rel=0.05)
    assert work.rows("select kind, ranks from findings") == [("slow_rank", "[2]")]


def test_uneven_sequence_lengths_on_64_ranks_blame_nobody(work):
    rng = random.Random(2)

    def own_seconds(step, rank):
        cost = sum(min(rng.lognormvariate(0, 0.8), 6) ** 1.5 for _ in range(16)) / 32
        return 0.3 * cost * rng.gauss(1, 0.02), 0.6 * cost * rng.gauss(1, 0.02)

    assert blamed(diagnose_text(work, csv_text(timing_rows(own_seconds, 64, 100)))) == [
        ("data_imbalance", [])
    ]


def test_step_times_alone_get_a_note(work):
    diagnosis = diagnose_text(
        work, csv_text([[step, rank, "step", 1.5, 0] for step in range(20) for rank in range(4)])
    )
    assert diagnosis["findings"] == []
    assert "cannot be told" in diagnosis["notes"][0]


VARIANTS = {
    "semicolons and decimal commas": lambda rows: csv_text(rows, separator=";").replace(".", ","),
    "tabs": lambda rows: csv_text(rows, separator="\t"),
    "windows": lambda rows: "\ufeff" + csv_text(rows).replace("\n", "\r\n"),
    "title and empty rows": lambda rows: (
        "Timings, week 3\n\n" + csv_text(rows).replace("\n", "\n,,,,\n\n", 5)
    ),
    "case and padding": lambda rows: csv_text(rows, separator=" , ").upper(),
    "other order and columns": lambda rows: csv_text(
        [["x", *row[::-1]] for row in rows], ["note", *HEADER[::-1]]
    ),
    "no wait column": lambda rows: csv_text([row[:4] for row in rows], HEADER[:4]),
    "true and false": lambda rows: csv_text([[*row[:4], bool(row[4])] for row in rows]),
    "one file for each rank, joined": lambda rows: "".join(
        csv_text(row for row in rows if row[1] == r) for r in range(4)
    ),
    "no final newline": lambda rows: csv_text(rows).rstrip(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_as_people_save_it_reads_like_a_clean_one(work, variant):
    rows = with_slow_rank()
    clean = diagnose_text(work, csv_text(rows), "clean")
    assert diagnose_text(work, VARIANTS[variant](rows)) == {**clean, "run": "t"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: found no header"),
        ("step,rank,phase\n1,2,a\n", "line 1: the header has no column 'seconds'"),
        (csv_text([]), "line 1: there are no rows"),
        (
            csv_text([[0, 0, "a", 1, 0], [1, 0, "a", "fast", 0]]),
            "line 3: seconds 'fast' is not a number",
        ),
        (csv_text([[0, 0, "a", "nan", 0]]), "line 2: seconds 'nan' is not a number"),
        (csv_text([[0, 0, "a", -1, 0]]), "line 2: seconds '-1' is negative"),
        (csv_text([[0.5, 0, "a", 1, 0]]), "line 2: step '0.5' is not a whole number"),
        (csv_text([[0, -1, "a", 1, 0]]), "line 2: rank '-1' is out of range"),
        (csv_text([[0, 0, "a"]]), "line 2: seconds is empty"),
        (csv_text([[0, 0, "a", 1, "maybe"]]), "line 2: wait 'maybe' is neither"),
        (csv_text([[0, 0, "a", 1, 5, 0]]), "line 2: 6 cells, but the header has 5"),
        (csv_text([[0, 0, '"a', 1, 0], [1, 0, "a", 1, 0]]), "line 2: a quote is never closed"),
        (
            csv_text([[0, 0, "a", '"1,234"', 0], [1, 0, "a", 0.5, 0]]),
            "line 2: seconds '1,234' could be",
        ),
    ],
)
def test_a_malformed_table_names_line_and_cause_and_leaves_nothing(work, text, message):
    (work.folder / "bad.csv").write_text(text)
    assert f"bad.csv: {message}" in work.cli("import", "bad.csv", "--name", "t", exit_code=1).stderr
    assert not work.dir.exists()


def test_importing_again_doubles_nothing_and_overwrites_nothing(work):
    first = diagnose_text(work, csv_text(with_slow_rank()))
    assert work.json("import", "t.csv", "--name", "t")["already_imported"]
    (work.folder / "t.csv").write_text(csv_text([[0, 0, "a", 1, 0]]))
    assert "exists" in work.cli("import", "t.csv", "--name", "t", exit_code=1).stderr
    assert stepwatch.open().diagnose("t") == first
