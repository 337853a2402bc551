import hashlib
import http.server
import json
import threading

import pytest

pytestmark = pytest.mark.needs("sh")

SCHEMA = {"type": "object", "required": ["runs"], "properties": {"runs": {"$ref": "parts/runs.json"}}}
RUNS = {"type": "array", "items": {"$ref": "#/$defs/time"}, "$defs": {"time": {"type": "number", "minimum": 0}}}


def bench(project, script, schema=SCHEMA):
    plan = f"""
        [[plan.ci.step]]
        name = "../bench"
        exec = ["sh", "-c", {json.dumps("touch ran; " + script)}]
        artifacts = [{{ path = "out.json", json-schema = "my schema.json" }}]
    """
    text = schema if isinstance(schema, str) else json.dumps(schema)
    project.write({"proctor.toml": plan, "my schema.json": text, "parts/runs.json": json.dumps(RUNS)})
    return project.run(command="plan")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_good_artifact_is_kept_with_its_hash(project, encoding):
    content = '{"runs": [1.5]}\r\n'.encode(encoding)
    (project.path / "source").write_bytes(content)
    summary = bench(project, "cat source > out.json").expect(0).summary
    (artifact,) = summary["steps"][0]["artifacts"]
    assert (artifact["sha256"], artifact["size"]) == (hashlib.sha256(content).hexdigest(), len(content))
    assert (project.path / ".proctor/runs" / summary["id"] / artifact["kept"]).read_bytes() == content


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("rm out.json", "is missing"),
        ("true", "older than its step"),
        ("chmod 600 out.json", "older than its step"),
        ("mv good out.json", "older than its step"),
        ("rm out.json; mkfifo out.json", "not a file"),
        ("echo '{\"runs\": [1,' > out.json", "not JSON"),
        ("echo '{\"runs\": [NaN]}' > out.json", "not JSON"),
        ("echo '{\"runs\": [1, -1]}' > out.json", "$.runs[1]"),
    ],
)
def test_a_bad_artifact_is_no_evidence(project, script, words):
    project.write({"out.json": '{"runs": []}', "good": '{"runs": [2]}'})
    (incident,) = bench(project, script).expect(10).incidents("gate")
    assert "out.json" in incident["detail"]
    assert words in incident["detail"]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ("{", "not JSON"),
        ({"type": "numbr"}, "not a JSON Schema"),
        ({"items": {"$ref": "absent.json"}}, "absent.json"),
        ({"items": {"$ref": "#/$defs/absent"}}, "absent"),
    ],
)
def test_a_bad_schema_is_refused_before_any_step(project, schema, words):
    assert words in bench(project, "true", schema).expect(4).output
    assert not (project.path / "ran").exists()


@pytest.mark.parametrize(
    "schema",
    [
        {"$schema": "urn:example:dialect", "type": "array"},
        {"$id": "urn:example:bench", "$defs": {"list": {"type": "array"}}, "$ref": "#/$defs/list"},
        {"$schema": "http://json-schema.org/draft-04/schema#", "type": "array", "items": [{"$ref": "#"}]},
    ],
)
def test_identifiers_and_older_dialects(project, schema):
    bench(project, "echo '[[]]' > out.json", schema).expect(0)
    bench(project, "echo '{}' > out.json", schema).expect(10)


def test_no_reference_is_fetched(project):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        result = bench(project, "true", {"$ref": f"http://127.0.0.1:{server.server_port}/schema.json"})
        server.shutdown()
    assert "nothing is fetched" in result.expect(4).output
    assert asked == []
