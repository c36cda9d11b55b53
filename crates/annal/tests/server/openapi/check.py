"""Holds the OpenAPI file against an empty server. Every request comes from the file's own examples, in order."""

import json
import re
import sys
from urllib.parse import parse_qsl

import requests
import yaml
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

URL, VERSION = sys.argv[1:]
SESSION = requests.Session()
API = yaml.safe_load(SESSION.get(f"{URL}/api/v1/openapi.yaml").text)
METHODS = {"get", "put", "post", "delete", "patch"}


def resolved(item):
    if "$ref" not in item:
        return item
    _, _, kind, name = item["$ref"].split("/")
    return API["components"][kind][name]


def parameters(item, place):
    return {it["name"]: it for it in map(resolved, item.get("parameters", [])) if it["in"] == place}


def send(method, url, operation, query):
    content = operation.get("requestBody", {}).get("content", {})
    media, body = next(((name, it["example"]) for name, it in content.items() if "example" in it), (None, ""))
    if media == "multipart/form-data":
        return SESSION.request(method, url, params=query, files=body)
    if media == "application/json":
        assert_fits(body, content[media]["schema"])
        body = json.dumps(body)
    return SESSION.request(method, url, params=query, data=body, headers={"Content-Type": media}, stream=True)


def assert_fits(value, schema):
    Draft202012Validator({**schema, "components": API["components"]}).validate(value)


def check_reply(reply, operation):
    assert reply.ok and str(reply.status_code) in operation["responses"], (reply.status_code, reply.text)
    content = resolved(operation["responses"][str(reply.status_code)]).get("content", {})
    media = reply.headers.get("Content-Type", "").split(";")[0]
    assert media in content or "*/*" in content or not (media or content), f"its reply is {media}"
    if media == "application/json":
        assert_fits(reply.json(), content[media]["schema"])
    reply.close()


def check_parameters(ask, described, examples):
    """A native route refuses a parameter that it does not know, and names those that it would have taken."""
    taken = set()
    for query in examples:
        reply = ask({**query, "unheard_of": "1"})
        assert reply.status_code == 400, f"{query} and an unknown parameter get {reply.status_code}"
        assert_fits(reply.json(), {"$ref": "#/components/schemas/Error"})
        names = re.sub(r"no parameters?( but )?", "", reply.json()["error"].split(" takes ")[1])
        taken.update(filter(None, re.split(", | and ", names)))
    assert taken == described.keys(), f"only described, or only taken: {taken ^ described.keys()}"

    for name, parameter in described.items():
        users = [query for query in examples if name in query]
        if parameter.get("required"):
            assert not ask({key: value for key, value in users[0].items() if key != name}).ok, name
        if words := parameter["schema"].get("enum"):
            refusal = ask({**users[0], name: "unheard_of"}).json()["error"]
            assert re.split("is none of |only value is ", refusal)[1].split(", ") == words, refusal
            unused = set(words) - {query[name] for query in users} - {parameter["schema"].get("default")}
            assert not unused, f"no example shows what {name}={unused} takes"


def check_operation(method, url, operation):
    is_native = "Native" in operation["tags"]
    examples = [dict(parse_qsl(it)) for it in operation.get("x-example-queries", [""])]
    if is_native:
        check_parameters(
            lambda it: send(method, url, operation, it), parameters(operation, "query"), examples
        )
    # An empty body is no example of a binary one.
    bodies = operation.get("requestBody", {})
    if not bodies.get("required") or any("example" in it for it in bodies["content"].values()):
        for query in examples:
            check_reply(send(method, url, operation, query), operation)


validate(API)
assert API["info"]["version"] == VERSION
for path, item in API["paths"].items():
    url = URL + path.format(**{name: it["example"] for name, it in parameters(item, "path").items()})
    allowed = set(SESSION.request("TRACE", url).headers["Allow"].lower().split(",")) - {"head"}
    assert allowed == item.keys() & METHODS, f"{path} takes {allowed}"
    for method in filter(METHODS.__contains__, item):
        print(method, path, flush=True)
        check_operation(method, url, item[method])
