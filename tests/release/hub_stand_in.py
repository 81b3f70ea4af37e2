"""The routes of the Hugging Face Hub that publishing and loading use, on loopback, with faults on demand."""

import base64
import hashlib
import json
import logging
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

from flask import Flask, request
from werkzeug.serving import make_server

TOKEN = "hf_dummy_token_for_tests"
REPO = "me/amharic"
LARGE_BYTES = 50_000


@dataclass
class Fault:
    """The answer, given once, to the next request whose path contains `path_part`."""

    path_part: str
    status: int
    body: str | dict = "<html>Busy</html>"
    headers: dict = field(default_factory=lambda: {"Retry-After": "0"})


class Hub:
    def __init__(self):
        self.private = None  # None until the repository exists.
        self.files = {}
        self.commits = []
        self.tags = {}
        self.snapshots = {}
        self.large_files = {}
        self.faults = []  # They happen in this order.
        self.url = None

    def holds(self, files):
        """As if someone had uploaded them."""
        self.files = files
        self.commits.append(hashlib.sha1(b"".join(files.values())).hexdigest())


def application(hub):
    app = Flask(__name__)
    api = f"/api/models/{REPO}"

    @app.before_request
    def refuse():
        has_token = request.headers.get("Authorization") == f"Bearer {TOKEN}"
        is_large_upload = request.method == "PUT"  # The client sends no token with those.
        if not has_token and not is_large_upload:
            return {"error": "Invalid username or password."}, 401
        if hub.faults and hub.faults[0].path_part in request.path:
            fault = hub.faults.pop(0)
            return fault.body, fault.status, fault.headers
        return None

    @app.post("/api/repos/create")
    def create():
        answer = {"url": f"{hub.url}/{REPO}"}
        if hub.private is not None:
            return answer, 409
        hub.private = request.json.get("private") or request.json.get("visibility") == "private"
        return answer

    @app.post("/api/validate-yaml")
    def validate():
        return {"errors": [], "warnings": []}

    def files_at(revision):
        return hub.snapshots.get(hub.tags.get(revision), hub.files)

    @app.get(api)
    @app.get(f"{api}/revision/<revision>")
    def info(revision="main"):
        return {"id": REPO, "private": hub.private, "siblings": [{"rfilename": name} for name in files_at(revision)]}

    @app.get(f"{api}/tree/<revision>")
    def tree(revision):
        return [
            {"type": "file", "path": name, "size": len(data), "oid": ""} for name, data in files_at(revision).items()
        ]

    @app.get(f"{api}/refs")
    def refs():
        tags = [{"name": tag, "ref": f"refs/tags/{tag}", "targetCommit": commit} for tag, commit in hub.tags.items()]
        return {"branches": [], "converts": [], "tags": tags}

    @app.post(f"{api}/preupload/main")
    def preupload():
        modes = {file["path"]: "lfs" if file["size"] > LARGE_BYTES else "regular" for file in request.json["files"]}
        return {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}

    @app.post(f"/{REPO}.git/info/lfs/objects/batch")
    def where_to_upload():
        files = request.get_json(force=True)["objects"]
        for file in files:
            file["actions"] = {"upload": {"href": f"{hub.url}/lfs/{file['oid']}"}}
        return {"objects": files}

    @app.put("/lfs/<digest>")
    def upload(digest):
        data = request.get_data()
        hub.large_files[digest] = data
        if hashlib.sha256(data).hexdigest() != digest:
            return "", 400
        return "", 200

    @app.post(f"{api}/commit/main")
    def commit():
        for line in map(json.loads, request.data.splitlines()):
            change = line["value"]
            if line["key"] == "file":
                hub.files[change["path"]] = base64.b64decode(change["content"])
            elif line["key"] == "lfsFile":
                hub.files[change["path"]] = hub.large_files[change["oid"]]
            elif line["key"] == "deletedFile":
                del hub.files[change["path"]]
        commit_id = hashlib.sha1(request.data).hexdigest()
        hub.commits.append(commit_id)
        hub.snapshots[commit_id] = dict(hub.files)
        return {"commitUrl": f"{hub.url}/{REPO}/commit/{commit_id}", "commitOid": commit_id}

    @app.post(f"{api}/tag/<revision>")
    def tag(revision):
        if request.json["tag"] in hub.tags:
            return {"error": "Tag reference exists already"}, 409
        hub.tags[request.json["tag"]] = revision
        return {}

    @app.get(f"/{REPO}/resolve/<revision>/<path:name>")
    def download(revision, name):
        headers = {"X-Repo-Commit": hub.tags.get(revision) or hub.commits[-1]}
        files = files_at(revision)
        if name not in files:
            return "", 404, headers | {"X-Error-Code": "EntryNotFound"}
        return files[name], headers | {"ETag": f'"{hashlib.sha1(files[name]).hexdigest()}"'}

    return app


@contextmanager
def serving(port):
    logging.getLogger("werkzeug").disabled = True
    hub = Hub()
    server = make_server("127.0.0.1", port, application(hub), threaded=True)
    hub.url = f"http://127.0.0.1:{port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield hub
    finally:
        server.shutdown()
        server.server_close()
