"""The routes of the Hugging Face Hub that publishing and loading use, on loopback, with faults on demand."""

import base64
import hashlib
import json
import logging
import threading
from contextlib import contextmanager

from flask import Flask, request
from werkzeug.serving import make_server

TOKEN = "hf_dummy_token_for_tests"
REPO = "me/amharic"
LARGE_BYTES = 50_000


class Hub:
    def __init__(self):
        self.private = None
        self.files = {}
        self.commits = []
        self.tags = {}
        self.snapshots = {}
        self.large_files = {}
        self.faults = []  # (part of a path, status), each answered once; or with a body and headers too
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
        if request.headers.get("Authorization") != f"Bearer {TOKEN}" and request.method != "PUT":
            return {"error": "Invalid username or password."}, 401
        if hub.faults and hub.faults[0][0] in request.path:
            _, status, *answer = hub.faults.pop(0)
            body, headers = answer or ("<html>Busy</html>", {"Retry-After": "0"})
            return body, status, headers
        return None

    @app.post("/api/repos/create")
    def create():
        status = 200 if hub.private is None else 409
        if hub.private is None:
            hub.private = request.json.get("private") or request.json.get("visibility") == "private"
        return {"url": f"{hub.url}/{REPO}"}, status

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
        wanted = request.get_json(force=True)["objects"]
        return {"objects": [one | {"actions": {"upload": {"href": f"{hub.url}/lfs/{one['oid']}"}}} for one in wanted]}

    @app.put("/lfs/<digest>")
    def upload(digest):
        hub.large_files[digest] = request.get_data()
        return "", 200 if hashlib.sha256(hub.large_files[digest]).hexdigest() == digest else 400

    @app.post(f"{api}/commit/main")
    def commit():
        for line in map(json.loads, request.data.splitlines()):
            if line["key"] == "file":
                hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "lfsFile":
                hub.files[line["value"]["path"]] = hub.large_files[line["value"]["oid"]]
            elif line["key"] == "deletedFile":
                del hub.files[line["value"]["path"]]
        hub.commits.append(hashlib.sha1(request.data).hexdigest())
        hub.snapshots[hub.commits[-1]] = dict(hub.files)
        return {"commitUrl": f"{hub.url}/{REPO}/commit/{hub.commits[-1]}", "commitOid": hub.commits[-1]}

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
