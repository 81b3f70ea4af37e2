"""A real `fidelbpe serve` in the background, and the questions that tests ask of its Prefect server."""

import signal
from contextlib import ExitStack
from http import HTTPStatus

import httpx

from tests.support import BIN, FIDELBPE, background, free_port, is_listening, run, wait_for

# Each question costs the server time that a run could use.
_PAUSE_SECONDS = 0.25
_FINAL_STATES = ("COMPLETED", "FAILED", "CRASHED")
# Prefect's own pace suits a server that runs for weeks. These only make it start and notice things sooner.
_IMPATIENT_SETTINGS = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1",
    "PREFECT_SERVER_EVENTS_PROACTIVE_GRANULARITY": "PT1S",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
    "PREFECT_WORKER_QUERY_SECONDS": "1",
}


def eventually(question):
    """The first answer that is not empty or false. The server records things a little after they happen."""
    return wait_for(question, pause=_PAUSE_SECONDS)


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.log = folder / "serve.log"
        self.port = free_port()
        self.api_url = f"http://127.0.0.1:{self.port}/api"
        # The environment of a command that is to use this server.
        self.env = {"PREFECT_API_URL": self.api_url, **_IMPATIENT_SETTINGS}
        self._cleanup = ExitStack()

    def start(self, *flags):
        env = {"PREFECT_HOME": str(self.folder / "prefect"), **_IMPATIENT_SETTINGS}
        serving = background(*FIDELBPE, "serve", "--port", self.port, *flags, cwd=self.folder, log=self.log, env=env)
        self._process = self._cleanup.enter_context(serving)
        self._http = self._cleanup.enter_context(httpx.Client(base_url=self.api_url, timeout=60, trust_env=False))

        wait_for(lambda: "deployment run" in self.log.read_text() or self._process.poll() is not None)
        assert f"Prefect UI: http://127.0.0.1:{self.port}" in self.log.read_text(), self.log.read_text()

    def stop(self):
        """As by Ctrl-C. Whatever is left after that is killed."""
        with self._cleanup:
            self._process.send_signal(signal.SIGINT)
            assert self._process.wait(60) == 0
            assert not is_listening(self.port)

    def prefect(self, *arguments):
        """Run Prefect's command line against this server."""
        run(BIN / "prefect", "--no-prompt", *arguments, env=self.env, cwd=self.folder)

    def call(self, method, path, body=None):
        def reply_unless_busy():
            reply = self._http.request(method, path, json=body)
            # While its SQLite database is busy the server answers 503, which Prefect's own client retries too.
            if reply.status_code == HTTPStatus.SERVICE_UNAVAILABLE:
                return None
            return reply.raise_for_status()

        reply = eventually(reply_unless_busy)
        return reply.json() if reply.content else None

    def deployment(self, name):
        return self.call("GET", f"/deployments/name/{name}")

    def deployment_path(self, name):
        return f"/deployments/{self.deployment(name)['id']}"

    def automation(self):
        [automation] = self.call("POST", "/automations/filter", {})
        return automation

    def run_deployment(self, deployment, parameters, *, run_name=None):
        """Start a run, and return it once it has ended."""
        request = {"parameters": parameters}
        if run_name:
            request["name"] = run_name
        flow_run = self.call("POST", f"{self.deployment_path(deployment)}/create_flow_run", request)
        return self.once_ended(flow_run)

    def once_ended(self, flow_run):
        path = f"/flow_runs/{flow_run['id']}"
        eventually(lambda: self.call("GET", path)["state_type"] in _FINAL_STATES)
        return self.call("GET", path)

    def last_run(self):
        """The run that started last."""
        query = {"flow_runs": {"start_time": {"is_null_": False}}, "sort": "START_TIME_DESC", "limit": 1}
        [flow_run] = self.call("POST", "/flow_runs/filter", query)
        return flow_run

    def started_runs_of(self, deployment):
        """Its runs that a runner or a worker has taken up."""
        query = {
            "deployments": {"id": {"any_": [self.deployment(deployment)["id"]]}},
            "flow_runs": {"state": {"type": {"not_any_": ["SCHEDULED"]}}},
        }
        return self.call("POST", "/flow_runs/filter", query)

    def runs_that_tripped_the_automation(self):
        """Their ids."""
        query = {"filter": {"event": {"name": ["prefect.automation.triggered"]}}}
        run_ids = set()
        for event in self.call("POST", "/events/filter", query)["events"]:
            resource = event["payload"]["triggering_labels"]["prefect.resource.id"]
            run_ids.add(resource.removeprefix("prefect.flow-run."))
        return run_ids

    def artifacts_of(self, flow_run):
        """Those that have a key, by key."""
        artifacts = self.call("POST", "/artifacts/filter", {"flow_runs": {"id": {"any_": [flow_run["id"]]}}})
        return {artifact["key"]: artifact for artifact in artifacts if artifact["key"]}

    def tasks_so_far(self, flow_run):
        return self.call("POST", "/task_runs/filter", {"flow_runs": {"id": {"any_": [flow_run["id"]]}}})

    def failed_tasks_of(self, flow_run):
        """Waits until there is one."""

        def failed_so_far():
            return [task for task in self.tasks_so_far(flow_run) if task["state_type"] == "FAILED"]

        return eventually(failed_so_far)

    def tasks_of(self, flow_run, *, last_task="publish"):
        """All of a successful run's tasks. `last_task` is a part of the name of the one that ends last."""

        def tasks_if_all_recorded():
            tasks = self.tasks_so_far(flow_run)
            all_completed = all(task["state_type"] == "COMPLETED" for task in tasks)
            has_last = any(last_task in task["name"] for task in tasks)
            return tasks if all_completed and has_last else None

        return eventually(tasks_if_all_recorded)

    def log_of(self, flow_run):
        """The whole log of a run that has ended."""

        def log_if_whole():
            lines = self.call("POST", "/logs/filter", {"logs": {"flow_run_id": {"any_": [flow_run["id"]]}}})
            flow_messages = [line["message"] for line in lines if not line["task_run_id"]]
            if not any(message.startswith("Finished in") for message in flow_messages):
                return None
            return "\n".join(line["message"] for line in lines)

        return eventually(log_if_whole)
