"""Holding a stand-in to an OpenAPI 3.0 description."""

import json
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from openapi_schema_validator import OAS30Validator

from tests.support.programs import require
from tools.stack import CACHE
from tools.stack.installers import one_at_a_time

_OCTOKIT = "24.0.0"
# A discriminator names references, which are gone once they are resolved.
_UNUSED = ("examples", "discriminator")
_FILLERS = {"integer": 1, "number": 1, "boolean": False, "array": []}
_TEXTS = {"date-time": "2020-01-01T00:00:00Z", "uri": "https://example.com/"}


@cache
def github_description():
    """GitHub's own, which npm's client fetches once into the cache."""
    path = CACHE / f"octokit-openapi-{_OCTOKIT}.json"
    if not path.exists():
        npm = require("npm")
        with one_at_a_time(), tempfile.TemporaryDirectory(dir=CACHE) as folder:
            command = [npm, "pack", "--silent", f"@octokit/openapi@{_OCTOKIT}"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            with tarfile.open(next(Path(folder).glob("*.tgz"))) as archive:
                text = archive.extractfile("package/generated/api.github.com.json").read()
            (partial := Path(folder) / "partial").write_bytes(text)
            partial.rename(path)
    return Description(json.loads(path.read_bytes()))


class Description:
    def __init__(self, document):
        self._document, self._operations = document, {}

    def operation(self, method, path):
        if (method, path) not in self._operations:
            described = self._resolved(self._document["paths"][path][method.lower()])
            self._operations[method, path] = Operation(described)
        return self._operations[method, path]

    def _resolved(self, node):
        if isinstance(node, list):
            return list(map(self._resolved, node))
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            _, _, kind, name = node["$ref"].split("/")
            return self._resolved(self._document["components"][kind][name])
        node = {key: self._resolved(value) for key, value in node.items() if key not in _UNUSED}
        # A lone `allOf` is how 3.0 puts `nullable` beside a reference.
        return node.pop("allOf")[0] | node if len(node.get("allOf", ())) == 1 else node


class Operation:
    """Its checks raise, also for a parameter or a key that is allowed but not described."""

    def __init__(self, described):
        self._described, self._checked = described, {}

    def check_request(self, query, body):
        known = {p["name"]: p for p in self._described.get("parameters", []) if p["in"] == "query"}
        assert not [name for name in known if known[name].get("required") and name not in query]
        for name, text in query.items():
            assert name in known, f"the parameter {name} is not described"
            schema = known[name]["schema"]
            is_text = schema.get("type") not in ("integer", "boolean")
            OAS30Validator(schema).validate(text if is_text else json.loads(text))
        if body is not None or self._described.get("requestBody", {}).get("required"):
            schema = self._described["requestBody"]["content"]["application/json"]["schema"]
            OAS30Validator(schema).validate(body)
            assert body.keys() <= schema["properties"].keys(), f"{list(body)} is not described"

    def reply(self, status, given):
        """Return `given` with every other key that the description requires."""
        content = self._described["responses"][str(status)].get("content")
        if given is None:
            return None
        schema = content["application/json"]["schema"]
        if isinstance(given, list) and "items" in schema:
            return [self._completed(schema["items"], each) for each in given]
        return self._completed(schema, given)

    def _completed(self, schema, given):
        key = id(schema), json.dumps(given)
        if key not in self._checked:
            whole = _complete(schema, given)
            OAS30Validator(schema).validate(whole)
            self._checked[key] = whole
        return self._checked[key]


def _complete(schema, given):
    if parts := schema.get("allOf"):
        schema = {
            "properties": {k: v for part in parts for k, v in part.get("properties", {}).items()},
            "required": [name for part in parts for name in part.get("required", ())],
        }
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        keys = given.keys() if isinstance(given, dict) else set()
        fitting = (each for each in choices if keys <= each.get("properties", {}).keys())
        schema = min(fitting, key=lambda each: len(each.get("required", ())))
    if isinstance(given, list):
        return [_complete(schema.get("items", {}), each) for each in given]
    if not isinstance(given, dict) or "properties" not in schema:
        return given
    described = schema["properties"]
    assert given.keys() <= described.keys(), f"{given.keys() - described.keys()} is not described"
    absent = {name: _filler(described[name]) for name in schema.get("required", ())}
    return absent | {name: _complete(described[name], value) for name, value in given.items()}


def _filler(schema):
    if schema.get("nullable"):
        return None
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return _filler(choices[0])
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "string":
        return _TEXTS.get(schema.get("format"), "x")
    return _FILLERS.get(schema.get("type"), _complete(schema, {}))
