"""The rules of Cloud Monitoring, OTLP, Prometheus and mcli, where they are not the obvious ones."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import google.auth.transport.requests
import pytest
from google.auth import identity_pool

import fake_services as fakes

ONE_POINT = 'stepwatch.init("r").log({"x": 1})'


@pytest.fixture
def cloud(work):
    with fakes.CloudMonitoring() as cloud:
        yield cloud
        assert cloud.rejected == []


def export(work, cloud, credentials=None, options="", code=ONE_POINT):
    (work.folder / "key.json").write_text(json.dumps(credentials or cloud.service_account()))
    spec = f"gcm=p,endpoint={cloud.url},credentials=key.json,ignore=heartbeat,goodput{options}"
    result = work.python(code, env={"STEPWATCH_EXPORT": spec})
    work.until(lambda: not work.agents())
    return result


def incomplete(work):
    return [
        json.loads(data)
        for (data,) in work.rows("select data from events where name = 'export_incomplete'")
    ]


@pytest.mark.parametrize(
    ("faults", "arrives"),
    [
        pytest.param([fakes.RATE_QUOTA, None, fakes.RATE_QUOTA], True, id="rate"),
        pytest.param([fakes.CONCURRENT_EDITS, fakes.INTERNAL], True, id="descriptor's luck"),
        pytest.param([None, fakes.SERIES_QUOTA], False, id="series"),
        pytest.param([fakes.DESCRIPTOR_QUOTA, fakes.DESCRIPTOR_QUOTA], False, id="descriptors"),
        pytest.param([fakes.OTHER_KIND, 400], False, id="other kind"),
        pytest.param([None, fakes.INTERNAL], False, id="points perhaps stored"),
    ],
)
def test_only_what_waiting_can_cure_is_sent_again(work, cloud, faults, arrives):
    cloud.faults += faults
    export(work, cloud)
    assert cloud.values("metric/x") == ([1] if arrives else [])
    assert [(one["lost"], one["unsent"]) for one in incomplete(work)] == (
        [] if arrives else [(1, 0)]
    )


@pytest.mark.parametrize(
    ("options", "resource"), [("", ("generic_task", "0")), (",resource=global", ("global", None))]
)
def test_each_rank_is_a_resource_of_its_own(work, cloud, options, resource):
    export(work, cloud, options=options)
    assert cloud.resources == {resource}


@pytest.mark.parametrize("source", ["user", "service_account"])
def test_an_account_is_impersonated(work, cloud, source):
    export(work, cloud, cloud.impersonated(getattr(cloud, source)()))
    assert (cloud.exchanges, cloud.values("metric/x")) == (["impersonation"], [1])


def test_an_external_account_makes_the_exchange_that_googles_library_makes(work, cloud):
    (work.folder / "token").write_text("outside")
    account = cloud.external({"file": str(work.folder / "token")})
    export(work, cloud, account)
    identity_pool.Credentials.from_info(
        account, scopes=["https://www.googleapis.com/auth/cloud-platform"]
    ).refresh(google.auth.transport.requests.Request())
    ours, googles = cloud.exchanges
    assert (ours, cloud.values("metric/x")) == (googles, [1])


def test_an_external_account_asks_a_url_and_then_impersonates(work, cloud):
    source = {
        "url": f"{cloud.url}/subject",
        "headers": {"Metadata": "True"},
        "format": {"type": "json", "subject_token_field_name": "id"},
    }
    export(
        work,
        cloud,
        cloud.external(source, service_account_impersonation_url=cloud.impersonation_url()),
    )
    assert (cloud.exchanges[1:], cloud.values("metric/x")) == (["impersonation"], [1])


def test_an_external_account_of_another_sort_is_refused_by_name(work, cloud):
    account = cloud.external({"executable": {"command": "true"}})
    assert "from a file or a URL" in export(work, cloud, account).stderr


def export_otlp(work, code, env):
    work.python(code, env=env)
    work.until(lambda: not work.agents())


def test_otlp_follows_the_standard_variables_and_the_rule_for_names(work):
    with fakes.Collector("/base/v1/metrics") as collector:
        env = {
            "STEPWATCH_EXPORT": "otlp,ignore=heartbeat,goodput",
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"{collector.url}/base/",
            "OTEL_EXPORTER_OTLP_HEADERS": "x-key=general",
            "OTEL_EXPORTER_OTLP_METRICS_HEADERS": "x-key=for%20metrics",
            "OTEL_RESOURCE_ATTRIBUTES": "service.name=overruled, team=a%2Cb",
            "OTEL_SERVICE_NAME": "training",
        }
        keys = ["train/loss", "a b", "a_b", "a  b", "1st", "é", "k" * 900]
        export_otlp(work, f"stepwatch.init('r').log(dict.fromkeys({keys}, 1))", env)
    assert len(collector.metrics) == len(keys)
    assert {"train/loss", "a_b"} <= set(collector.metrics)
    assert collector.headers["x-key"] == "for metrics"
    assert collector.resource.items() >= {"service.name": "training", "team": "a,b"}.items()


MANY_POINTS = """
    run = stepwatch.init("r")
    for step in range(int(sys.argv[1])):
        run.log({"x": step, "y": -step}, step)
"""


def test_a_request_that_is_too_large_is_sent_in_parts(work):
    with fakes.Collector("/", most_bytes=20_000) as collector:
        collector.faults += [*[None] * 8, 503]
        env = {"STEPWATCH_EXPORT": "otlp", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": collector.url}
        work.python(MANY_POINTS, 4000, env=env)
        work.until(lambda: not work.agents())
    assert [point["value"] for point in collector.points["x"]] == list(range(4000))
    assert (len(collector.points["y"]), incomplete(work)) == (4000, [])


def test_unsent_counts_what_was_never_read_too(work):
    with fakes.Collector() as collector:
        collector.faults += [503] * 1000
        spec = f"otlp={collector.url},ignore=heartbeat,goodput"
        work.python(MANY_POINTS, 100_000, env={"STEPWATCH_EXPORT": spec})
        work.until(lambda: not work.agents())
    assert [(one["sent"], one["unsent"]) for one in incomplete(work)] == [(0, 200_000)]


def test_a_server_that_is_down_raises_an_alert(work, root):
    rules = {
        "rule_files": [str(root / "examples/prometheus/alerts.yml")],
        "tests": [
            {
                "interval": "1m",
                "input_series": [{"series": 'up{job="stepwatch"}', "values": "1 1 1 0 0 0 0"}],
                "promql_expr_test": [
                    {
                        "expr": 'count(ALERTS{alertname="StepwatchServerDown",alertstate="firing"})',
                        "eval_time": time,
                        "exp_samples": samples,
                    }
                    for time, samples in [("2m", []), ("6m", [{"value": 1}])]
                ],
            }
        ],
    }
    (work.folder / "rules.yml").write_text(json.dumps(rules))
    promtool = Path(sys.prefix) / "debian/usr/bin/promtool"
    assert subprocess.run([promtool, "test", "rules", "rules.yml"], check=False).returncode == 0


def update_metadata(server, run, metadata):
    variables = {
        "getRunsData": {"filters": {"name": {"in": [run]}}},
        "updateRunMetadataData": {"metadata": metadata},
    }
    body = {"query": "mutation { updateRunMetadata }", "variables": variables}
    return server.request("POST", "/graphql", body)


def test_the_relay_keeps_the_steps_of_more_runs_than_it_has_descriptors(work):
    work.launcher = ["prlimit", "--nofile=256:256"]
    server = work.serve()
    with ThreadPoolExecutor(8) as pool:
        for metadata in ({"time/batch": 7}, {"x": 1}):
            replies = pool.map(
                lambda n, metadata=metadata: update_metadata(server, f"r{n}", metadata), range(300)
            )
            assert {status for status, _ in replies} == {200}
    assert len(list(work.dir.glob("runs/*/*"))) == 300
    assert work.rows("select step, count(*) from metrics where key = 'x' group by step") == [
        (7, 300)
    ]


def test_the_relays_503_is_one_that_mcli_retries(work):
    server = work.serve()
    (work.dir / "runs").rmdir()
    (work.dir / "runs").touch()
    status, reply = update_metadata(server, "r", {"x": 1})
    assert (status, reply["errors"][0]["extensions"]) == (503, {"code": 503})


def test_llm_foundrys_facts_reach_run_facts(work):
    facts = {
        "script": "train",
        "d_model": 768,
        "callbacks": ["lr_monitor"],
        "icl_configured": False,
    }
    server = work.serve()
    update_metadata(
        server, "a", {f"mosaicml/llmfoundry/{key}": value for key, value in facts.items()}
    )
    work.python(
        f"stepwatch.init('b').log_metadata({{'llmfoundry/' + k: v for k, v in {facts}.items()}})"
    )
    assert (
        work.rows("select script, d_model, callbacks, icl_configured, n_heads from run_facts")
        == [("train", 768, '["lr_monitor"]', 0, None)] * 2
    )
