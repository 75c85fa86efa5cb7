"""A Hugging Face Hub on the loopback interface, whose one dataset repository is a local folder."""

import hashlib
import json
import re
import urllib.parse
from pathlib import Path

from mock_store import MockStore, Response

LARGE = (".parquet", ".arrow", ".recs", ".gz", ".zip", ".tar", ".npy", ".bin", ".png", ".jpg")
ROUTE = re.compile(
    r"/(?:api/)?datasets/([^/]+/[^/]+)(?:/(revision|tree|resolve|paths-info)/([^/]+)(?:/(.*))?)?"
)


def blob_id(data):
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


def answer(value, headers=()):
    return Response(200, json.dumps(value).encode(), dict(headers))


def refusal(status, code):
    return Response(status, b'{"error": "refused"}', {"X-Error-Code": code})


def describe(path, data):
    """An entry of a listing. `data` is None for a folder."""
    if data is None:
        return {"type": "directory", "oid": "0" * 40, "size": 0, "path": path}
    entry = {"type": "file", "oid": blob_id(data), "size": len(data), "path": path}
    if path.endswith(LARGE):
        lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
        entry |= {"oid": blob_id(lfs["oid"].encode()), "lfs": lfs}
    return entry


class MockHub(MockStore):
    """Serves `folder` as `url`. The branch `main` has whatever the folder holds when it is asked
    for, and earlier commits stay. Large kinds of files are served by `cdn`, after a redirect.

    `hook` and `requests` are as in `MockStore`.
    """

    def __init__(self, folder, repository="owner/name"):
        super().__init__()
        self.folder, self.repository = Path(folder), repository
        self.url = f"hf://datasets/{repository}"
        self.cdn = MockStore()
        self.environment = {
            "HF_ENDPOINT": self.endpoint,
            "HF_TOKEN": "hf_dummy",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        self.commits = {}  # The files of each commit, by their paths.
        self.branches = {}  # The commit of each revision but `main`.
        self.page_size = 3
        self.restriction = None  # With "private" or "gated", only the token above is let in.

    def __exit__(self, *_):
        self.cdn.__exit__()
        super().__exit__()

    def commit(self):
        """Commits what the folder holds, and returns the commit's id."""
        paths = sorted(path for path in self.folder.rglob("*") if path.is_file())
        files = {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths}
        commit = blob_id(repr([(path, blob_id(data)) for path, data in files.items()]).encode())
        self.commits[commit] = files
        return commit

    def apply(self, request):
        """Does what the Hub would do."""
        route = ROUTE.fullmatch(request.target.partition("?")[0])
        if not route:
            return Response(404)
        repository, action, revision, path = map(urllib.parse.unquote, route.groups(""))
        is_known = request.headers["Authorization"] == f"Bearer {self.environment['HF_TOKEN']}"
        if repository != self.repository or (self.restriction == "private" and not is_known):
            return refusal(404 if is_known else 401, "RepoNotFound")
        if self.restriction == "gated" and action == "resolve" and not is_known:
            return refusal(403 if "Authorization" in request.headers else 401, "GatedRepo")
        commit = (
            self.commit() if revision in ("", "main") else self.branches.get(revision, revision)
        )
        if commit not in self.commits:
            return refusal(404, "RevisionNotFound")
        files = self.commits[commit]
        if action == "resolve":
            return self.resolve(request, commit, path)
        if action in ("", "revision"):
            siblings = [{"rfilename": name} for name in files]
            return answer({"id": repository, "sha": commit, "siblings": siblings})
        entries = {
            name[: m.start()]: None for name in files for m in re.finditer("/", name)
        } | files
        if action == "tree":
            return self.tree(request, entries, path)
        wanted = urllib.parse.parse_qs(request.body.decode())["paths"]
        return answer([describe(name, entries[name]) for name in wanted if name in entries])

    def tree(self, request, entries, folder):
        prefix, is_recursive = folder and f"{folder}/", request.query.get("recursive") == "true"
        names = [name for name in entries if name.startswith(prefix)]
        if folder and not names:
            return refusal(404, "EntryNotFound")
        names = [name for name in names if is_recursive or "/" not in name[len(prefix) :]]
        start = int(request.query.get("cursor", 0))
        end = start + self.page_size
        query = urllib.parse.urlencode(request.query | {"cursor": end})
        link = f'<{self.endpoint}{request.target.partition("?")[0]}?{query}>; rel="next"'
        page = [describe(name, entries[name]) for name in names[start:end]]
        return answer(page, {"Link": link} if end < len(names) else {})

    def resolve(self, request, commit, path):
        data = self.commits[commit].get(path)
        if data is None:
            return refusal(404, "EntryNotFound")
        if path.endswith(LARGE):
            digest = hashlib.sha256(data).hexdigest()
            self.cdn.objects[digest] = data
            linked = {"X-Linked-Etag": f'"{digest}"', "X-Linked-Size": len(data)}
            response = Response(302, headers={"Location": f"{self.cdn.endpoint}/{digest}"} | linked)
        else:
            self.objects[request.key] = data
            response = self.get(request)
            response.headers["ETag"] = f'"{blob_id(data)}"'
        response.headers["X-Repo-Commit"] = commit
        return response
