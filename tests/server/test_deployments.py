"""A real `fidelbpe serve`, and on its server a real worker for prefect.yaml."""

import base64
import json
import pickle
import re
import shutil
import signal
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

import fidelbpe
from fidelbpe.release import catalog
from tests.support import (
    BIN,
    FIDELBPE,
    ROOT,
    background,
    free_port,
    is_listening,
    model_of,
    prose,
    redone,
    run,
    wait_for,
    write,
)

pytestmark = pytest.mark.filterwarnings("ignore")
MANUAL, WEEKLY = "train-tokenizer/manual", "train-tokenizer/weekly"


class Server:
    def __init__(self, folder, port):
        self.folder, self.port, self.url = folder, port, f"http://127.0.0.1:{port}/api"
        self.env = {"PREFECT_API_URL": self.url, "PREFECT_WORKER_QUERY_SECONDS": "1"}

    def prefect(self, *arguments, **options):
        return run(BIN / "prefect", "--no-prompt", *arguments, env=self.env, cwd=self.folder, **options)

    def call(self, method, path, body=None):
        def answer():
            reply = httpx.request(method, self.url + path, json=body, timeout=60, trust_env=False)
            # While its SQLite database is busy the server answers 503, which Prefect's own client retries too.
            return reply.status_code != 503 and reply.raise_for_status()

        reply = wait_for(answer, pause=0.5)
        return reply.content and reply.json()

    def deployment(self, name):
        return self.call("GET", f"/deployments/name/{name}")

    def run_deployment(self, parameters, deployment=MANUAL, **options):
        path = f"/deployments/{self.deployment(deployment)['id']}/create_flow_run"
        created = self.call("POST", path, {"parameters": parameters, **options})

        def ended():
            found = self.call("GET", f"/flow_runs/{created['id']}")
            return found["state_type"] in ("COMPLETED", "FAILED", "CRASHED") and found

        return wait_for(ended, pause=0.5)

    def last_run(self):
        started = {"start_time": {"is_null_": False}}
        return self.call("POST", "/flow_runs/filter", {"flow_runs": started, "sort": "START_TIME_DESC"})[0]

    def of_run(self, kind, flow_run):
        return self.call("POST", f"/{kind}/filter", {"flow_runs": {"id": {"any_": [flow_run["id"]]}}})

    def tasks(self, flow_run):
        """The server records task runs a little after they end."""

        def settled():
            found = self.of_run("task_runs", flow_run)
            is_final = all(task["state_type"] == "COMPLETED" for task in found)
            return is_final and any("publish" in task["tags"] for task in found) and found

        return wait_for(settled, pause=0.5)


@contextmanager
def serving(server, env=None):
    log = server.folder / "serve.log"
    with background(*FIDELBPE, "serve", "--port", server.port, cwd=server.folder, log=log, env=env) as process:
        wait_for(lambda: "deployment run" in log.read_text() or process.poll() is not None)
        assert f"Prefect UI: http://127.0.0.1:{server.port}" in log.read_text()
        yield server
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0 and not is_listening(server.port)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write(folder / "data/a.txt", prose(300))
    with serving(Server(folder, free_port())) as served:
        yield served


def test_serve_registers_the_deployments_and_the_automation(server):
    manual, weekly = server.deployment(MANUAL), server.deployment(WEEKLY)
    parameters = manual["parameter_openapi_schema"]["properties"]
    assert list(parameters) == ["config", "data", "name", "out", "vocab_size", "recipe", "settings"]
    assert all(parameter["description"] for parameter in parameters.values())
    assert weekly["schedules"][0]["schedule"]["timezone"] and weekly["global_concurrency_limit"]["limit"] == 1
    [automation] = server.call("POST", "/automations/filter", {})
    assert automation["actions"][0]["state"] == "CRASHED"


def logs_of(server, flow_run):
    def with_the_last_line():
        found = server.call("POST", "/logs/filter", {"logs": {"flow_run_id": {"any_": [flow_run["id"]]}}})
        is_over = any(line["message"].startswith("Finished in") and not line["task_run_id"] for line in found)
        return is_over and "\n".join(line["message"] for line in found)

    return wait_for(with_the_last_line, pause=0.5)


@pytest.mark.parametrize(
    ("data", "message"), [("nowhere", "There is no file or folder nowhere"), ("english.txt", "A gate failed")]
)
def test_a_deployment_that_fails_says_why_once_and_keeps_its_typed_name(server, data, message):
    write(server.folder / "english.txt", prose(300, lang="eng"))
    run(*FIDELBPE, "train", "--data", "data", "--name", "gated", "--no-server", cwd=server.folder)
    flow_run = server.run_deployment({"data": [data], "name": "gated"}, name="my-run")
    log = logs_of(server, flow_run)
    assert (flow_run["state_type"], flow_run["name"]) == ("FAILED", "my-run")
    assert ("Its report is http" in log) == (data == "english.txt")
    assert log.count(message) == 1 and "Traceback" not in log + (server.folder / "serve.log").read_text()


def test_a_run_links_to_its_report_and_nothing_else_is_served(server):
    flow_run = server.run_deployment({"name": "አማርኛ", "vocab_size": 900, "out": "linked"})
    [link] = re.findall(r"Its report is (http://127\.0\.0\.1:\S+)", logs_of(server, flow_run))
    with urllib.request.urlopen(link) as page:
        assert "tokenizer report" in page.read().decode()
    for other in ("tokenizer.json", "../latest.json"):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            urllib.request.urlopen(link.replace("report.html", other))
    keyed = [artifact for artifact in server.of_run("artifacts", flow_run) if artifact["key"]]
    [release] = [artifact for artifact in keyed if artifact["key"].endswith("-release")]
    assert link in release["data"] and release["key"].startswith("amar") and "900 tokens" in release["description"]


def test_a_commands_parameters_repeat_it_and_every_task_is_in_the_graph(server, corpus, tmp_path):
    options = ["--set", "train.digits=single", "--set", f"publish.to={tmp_path}/copy", "--out", tmp_path / "store"]
    run(*FIDELBPE, "train", "--data", corpus, "--vocab-size", 900, *options, env=server.env)
    first = server.last_run()
    tasks = wait_for(lambda: (found := server.tasks(first)) and "upload" in str(found) and found, pause=0.5)
    assert first["name"].startswith("tokenizer 20")
    assert {task["name"].split()[0] for task in tasks if not any(task["task_inputs"].values())} == {"ingest"}
    again = server.run_deployment(first["parameters"])
    assert {task["state_name"] for task in server.tasks(again)} == {"Cached"}


def test_a_worker_runs_prefect_yaml_to_a_release_and_then_from_cache(server):
    def essentials():
        found = map(server.deployment, (MANUAL, WEEKLY))
        return [
            (
                one["description"],
                one["entrypoint"],
                [s["schedule"] for s in one["schedules"]],
                bool(one["global_concurrency_limit"]),
            )
            for one in found
        ]

    served = essentials()
    shutil.copy(ROOT / "prefect.yaml", server.folder)
    server.prefect("work-pool", "create", "fidelbpe", "--type", "process")
    server.prefect("deploy", "--all")
    assert essentials() == served and server.deployment(MANUAL)["work_pool_name"] == "fidelbpe"
    start = ["deployment", "run", MANUAL, "--watch", "--watch-interval", 1, "-p", "out=store", "-p", "vocab_size=900"]
    with background(BIN / "prefect", "worker", "start", "--pool", "fidelbpe", env=server.env, log="worker.log"):
        for state in ("Completed", "Cached"):
            server.prefect(*start)
            [flow_run] = server.call(
                "POST",
                "/flow_runs/filter",
                {
                    "work_pools": {"name": {"any_": ["fidelbpe"]}},
                    "flow_runs": {"start_time": {"is_null_": False}},
                    "sort": "START_TIME_DESC",
                    "limit": 1,
                },
            )
            assert {task["state_name"] for task in server.tasks(flow_run)} == {state}
    assert len(catalog.versions(str(server.folder / "store/releases/tokenizer"))) == 1
    assert "ingest a.txt" in {task["name"] for task in server.tasks(flow_run)}
    keys = {artifact["key"] for artifact in server.of_run("artifacts", flow_run)}
    assert keys >= {f"tokenizer-{kind}" for kind in ("audit", "metrics", "chart", "release")}


def test_bad_input_fails_the_run_at_once(server):
    done = run(*FIDELBPE, "train", "--data", write("a.jsonl", ["{oops"] * 20), env=server.env, check=False)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert server.last_run()["state_type"] == "FAILED"
    [task] = wait_for(
        lambda: [task for task in server.of_run("task_runs", server.last_run()) if task["state_type"] == "FAILED"]
    )
    assert task["run_count"] == 1


def test_dask_workers_need_no_folder_of_the_drivers(server, corpus, tmp_path):
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    dask, loopback = [sys.executable, "-m", "dask"], ["--host", "127.0.0.1", "--no-dashboard"]
    loopback += ["--dashboard-address", "127.0.0.1:0"]
    # /proc/self/cwd is another folder for each process, as a temporary folder is on each machine.
    private = dict.fromkeys(("TMPDIR", "PREFECT_LOCAL_STORAGE_PATH"), "/proc/self/cwd/private")
    Path("private").mkdir()
    write("worker/private", ["not a folder"])
    command = [*FIDELBPE, "train", "--data", corpus, "--vocab-size", 900, "--json", "--set", "runner=dask"]
    with (
        background(*dask, "scheduler", *loopback, "--port", port, log="scheduler.log"),
        background(*dask, "worker", address, *loopback, "--no-nanny", log="worker.log", cwd="worker"),
    ):
        wait_for(lambda: is_listening(port))
        runs = [run(*command, "--set", f"scheduler={address}", env=server.env | private) for _ in range(2)]
    assert [len(redone(json.loads(done.stdout))) for done in runs] == [8, 0]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung").absolute(),)


def test_a_planted_pickle_is_never_loaded(server, train, corpus, tmp_path):
    expected = model_of(train("--data", corpus))
    payload = base64.encodebytes(pickle.dumps(Trap())).decode()
    results = tmp_path / "results"
    for folder in Path("artifacts/checkpoints").iterdir():
        record = json.dumps(
            {"metadata": {"storage_key": folder.name, "serializer": {"type": "pickle"}}, "result": payload}
        )
        write(results / folder.name, [record])
        if folder.name.startswith("count-"):
            write(folder / "manifest.json", [record])
    env = server.env | {"PREFECT_LOCAL_STORAGE_PATH": str(results)}
    done = run(*FIDELBPE, "train", "--data", corpus, "--vocab-size", 1200, "--json", env=env)
    assert not Path("sprung").exists() and model_of(json.loads(done.stdout)) == expected


def test_after_a_restart_the_schedule_fires_with_what_was_set_and_repeats_the_latest_settings(train, corpus, tmp_path):
    by_hand = train("--data", corpus, vocab_size=1500, name="mine", train__digits="single")
    server, home = Server(tmp_path, free_port()), {"PREFECT_HOME": str(tmp_path / "prefect")}
    with serving(server, home):
        weekly = f"/deployments/{server.deployment(WEEKLY)['id']}"
        server.call("PATCH", weekly, {"parameters": {"name": "mine"}})
        server.call("PATCH", f"/deployments/{server.deployment(MANUAL)['id']}", {"parameters": {"vocab_size": 900}})
        [schedule] = server.call("POST", f"{weekly}/schedules", [{"schedule": {"interval": 10}, "active": False}])
    write(corpus / "c.txt", prose(300, seed=3))
    with serving(server, home):
        kept = server.deployment(WEEKLY)
        assert (kept["parameters"], server.deployment(MANUAL)["parameters"]) == ({"name": "mine"}, {"vocab_size": 900})
        [added] = [one for one in kept["schedules"] if "interval" in one["schedule"]]
        assert len(kept["schedules"]) == 2 and added["schedule"] == schedule["schedule"]
        server.call("PATCH", f"{weekly}/schedules/{added['id']}", {"active": True})
        completed = {"flow_runs": {"state": {"type": {"any_": ["COMPLETED"]}}}}
        assert wait_for(lambda: server.call("POST", "/flow_runs/filter", completed), pause=1)[0]["auto_scheduled"]
    latest = fidelbpe.load("artifacts/releases/mine")
    assert latest.backend.data != model_of(by_hand) and latest.vocab_size == 1500 and len(latest.encode("2016")) == 4
