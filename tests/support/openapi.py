"""The server's OpenAPI document, as a measure of its answers."""

import json

from jsonschema import Draft202012Validator


def closed(value):
    """The document leaves room for later fields in answers. Today's must all be in it."""
    if isinstance(value, list):
        return [closed(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_answer = "properties" in value and "required" in value
    inner = {key: closed(item) for key, item in value.items()}
    return {"additionalProperties": False} | inner if is_answer else inner


def faults_of(error):
    inner = [fault for cause in error.context for fault in faults_of(cause)]
    return inner or [f"{error.json_path}: {error.message[-160:]}"]


class Document:
    def __init__(self, client):
        self.json = json.loads(client.request("GET", "openapi.json").body)
        self.closed = closed(self.json)
        self.operations = {
            f"{method.upper()} {path}": operation
            for path, item in self.closed["paths"].items()
            for method, operation in item.items()
        }

    def check(self, value, schema):
        """The schema may be given by its name."""
        schema = {"$ref": f"#/components/schemas/{schema}"} if isinstance(schema, str) else schema
        validator = Draft202012Validator(schema | {"components": self.closed["components"]})
        faults = [fault for error in validator.iter_errors(value) for fault in faults_of(error)]
        assert not faults, "\n".join(faults)

    def check_answer(self, route, response):
        described = self.operations[route]["responses"][str(response.status)]
        if "$ref" in described:
            described = self.closed["components"]["responses"][str(response.status)]
        if "content" not in described:
            assert not response.body
            return
        media = described["content"][response.headers.get_content_type()]
        if "schema" in media:
            self.check(json.loads(response.body), media["schema"])
