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


class Hub:
    def __init__(self):
        self.private, self.files, self.commits, self.tags = None, {}, [], {}
        self.faults = []  # (part of a path, status), each answered once
        self.url = None


def application(hub):
    app, api = Flask(__name__), f"/api/models/{REPO}"

    @app.before_request
    def refuse():
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return {"error": "Invalid username or password."}, 401
        if hub.faults and hub.faults[0][0] in request.path:
            return "<html>Busy</html>", hub.faults.pop(0)[1], {"Retry-After": "0"}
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

    @app.get(api)
    def info():
        return {"id": REPO, "private": hub.private, "siblings": [{"rfilename": name} for name in hub.files]}

    @app.get(f"{api}/refs")
    def refs():
        tags = [{"name": tag, "ref": f"refs/tags/{tag}", "targetCommit": commit} for tag, commit in hub.tags.items()]
        return {"branches": [], "converts": [], "tags": tags}

    @app.post(f"{api}/preupload/main")
    def preupload():
        return {
            "files": [
                {"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in request.json["files"]
            ]
        }

    @app.post(f"{api}/commit/main")
    def commit():
        for line in map(json.loads, request.data.splitlines()):
            if line["key"] == "file":
                hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del hub.files[line["value"]["path"]]
        hub.commits.append(hashlib.sha1(request.data).hexdigest())
        return {"commitUrl": f"{hub.url}/{REPO}/commit/{hub.commits[-1]}", "commitOid": hub.commits[-1]}

    @app.post(f"{api}/tag/<revision>")
    def tag(revision):
        if request.json["tag"] in hub.tags:
            return {"error": "Tag reference exists already"}, 409
        hub.tags[request.json["tag"]] = revision
        return {}

    @app.get(f"/{REPO}/resolve/<revision>/<name>")
    def download(revision, name):
        headers = {"X-Repo-Commit": hub.commits[-1]}
        if name not in hub.files:
            return "", 404, headers | {"X-Error-Code": "EntryNotFound"}
        return hub.files[name], headers | {"ETag": f'"{hashlib.sha1(hub.files[name]).hexdigest()}"'}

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
