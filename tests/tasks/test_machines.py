"""Runs in containers, behind proxies and at a keyboard."""

import json
import os
import shutil
import signal
import sqlite3
import sys
from pathlib import Path

import pytest

from fidelbpe.tasks.runtime import progress
from tests.support import FIDELBPE, background, copy_of_the_package, prose, redone, run, wait_for, web_server, write

_SLOW_TRAINING = """
import sys, time
from fidelbpe.bpe.learn import journal
from fidelbpe.cli import main
journal.learn = lambda *_, **__: (print("learning", flush=True), time.sleep(300))
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize("server", [["--no-server"], []], ids=["no server", "temporary server"])
def test_ctrl_c_does_not_wait_for_the_running_task(train, corpus, server):
    command = ["train", "--data", corpus, "--vocab-size", 1200, *server]
    with background(sys.executable, "-c", _SLOW_TRAINING, *command, log="log") as process:
        wait_for(lambda: "learning" in Path("log").read_text())
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
    assert "Finished work is kept" in Path("log").read_text() and "Traceback" not in Path("log").read_text()
    assert set(redone(train("--data", corpus))).isdisjoint(["ingest", "normalize", "dedupe"])


def test_the_temporary_server_ignores_a_proxy_and_the_users_database(corpus):
    asked = []
    database = Path("mine.db").absolute()
    sqlite3.connect(database).close()
    write("prefect.toml", ["[server.database]", f'connection_url = "sqlite+aiosqlite:///{database}"'])
    with web_server(lambda request, start: (asked.append(request), start("502 .", []), [])[2]) as proxy:
        env = dict.fromkeys(("HTTP_PROXY", "http_proxy"), proxy) | dict.fromkeys(("NO_PROXY", "no_proxy"), "")
        env["PREFECT_API_DATABASE_CONNECTION_URL"] = f"sqlite+aiosqlite:///{database}"
        done = run(*FIDELBPE, "train", "--data", corpus, "--vocab-size", 900, "--json", env=env)
    assert json.loads(done.stdout)["published"] and "Traceback" not in done.stderr
    assert "temporary Prefect server" in done.stderr
    assert asked == [] and database.stat().st_size == 0


def test_a_server_that_needs_credentials_says_so(corpus):
    def guarded(request, start):
        start("200 ." if request["PATH_INFO"].endswith("/health") else "401 .", [])
        return [b"{}"]

    with web_server(guarded) as address:
        done = run(*FIDELBPE, "train", "--data", corpus, env={"PREFECT_API_URL": f"{address}/api"}, check=False)
    assert done.returncode == 2 and "PREFECT_API_AUTH_STRING" in done.stderr and "Traceback" not in done.stderr


def test_training_needs_no_folder_for_compiled_code():
    package, env = copy_of_the_package("copy")
    for cache in list(package.rglob("__pycache__")):
        shutil.rmtree(cache)
    # A file in a folder's place stops root too, which permissions would not.
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(package / "__pycache__"))
    script = "import fidelbpe; print(fidelbpe.train(['abab ab'] * 3, vocab_size=262, recipe='gpt2').vocab_size)"
    assert run(sys.executable, "-c", script, env=env).stdout == "262\n"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_worker_count_follows_cpu_affinity():
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from fidelbpe.config.settings import Config
from fidelbpe.tasks.runtime import runners
print(runners.worker_count(Config()))
"""
    assert run(sys.executable, "-c", script).stdout == "1\n"


def test_every_progress_bar_completes_and_names_its_stage(train):
    last = {}

    def watch(event):
        if isinstance(event, progress.Advanced):
            last[event.step] = event.done / event.total

    with progress.watching(watch):
        train("--data", write("a.txt", prose(900)), vocab_size=3000)
    assert set(last.values()) == {1}
    assert last.keys() >= {"merges for tokenizer", "dedupe-sign", "dedupe-match", "dedupe-judge", "dedupe-split"}
