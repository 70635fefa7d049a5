"""What comes of an operation's declaration."""

import inspect

import pytest

from narrowgate import AsyncClient, Client, Gate
from narrowgate.api.wire.operation import AGENT, OPERATIONS, REVIEWER, Operation
from narrowgate.graph.changes.specs import PermissionSpec


def test_gate_and_both_clients_have_each_operation_with_one_signature():
    for name in OPERATIONS:
        methods = [getattr(kind, name) for kind in (Gate, Client, AsyncClient)]
        assert len(set(methods)) == 3, name
        assert len({str(inspect.signature(method)) for method in methods}) == 1, name


def test_a_client_inherits_no_call_that_needs_a_store():
    public = {name for name in dir(Client) if not name.startswith("_")}
    assert public - OPERATIONS.keys() == {"acting", "close", "guard", "tenant"}


@pytest.mark.parametrize("roles", [AGENT, REVIEWER])
def test_an_operation_for_tokens_or_reviewers_must_say_what_they_fix(roles):
    with pytest.raises(TypeError, match="must confine them"):

        @Operation("POST /v1/peek", roles)
        def peek(gate): ...

    assert "peek" not in OPERATIONS


def objects_named(names, part):
    if isinstance(part, dict):
        for name in names & part.get("properties", {}).keys():
            schema = part["properties"][name]
            yield from (each for each in schema.get("anyOf", [schema]) if each.get("type") == "object")
        part = list(part.values())
    for inner in part if isinstance(part, list) else ():
        yield from objects_named(names, inner)


def test_args_and_facts_are_open_objects_in_the_document(server):
    """A generator of typed clients takes an object with no properties for an empty one."""
    document = server.http.get("/openapi.json").json()
    found = list(objects_named({"args", "facts", "context"}, document))
    assert len(found) > 20
    assert all(schema.get("additionalProperties") for schema in found)


def objects_in(node, place=""):
    if isinstance(node, dict) and "object" in str(node.get("type")) and not isinstance(node["type"], dict):
        yield place, node
    inner = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, item in inner:
        yield from objects_in(item, f"{place}/{key}")


def test_no_object_in_the_document_leaves_a_generator_to_guess_that_it_is_closed(server):
    objects = dict(objects_in(server.http.get("/openapi.json").json()))
    unsaid = {place for place, schema in objects.items() if "additionalProperties" not in schema}
    assert len(objects) > 200
    assert [place for place in unsaid if "requestBody" in place or not objects[place].get("properties")] == []


def test_a_permission_has_all_its_fields_in_the_document(server):
    _, spelled_out = server.http.get("/openapi.json").json()["components"]["schemas"]["Permission"]["anyOf"]
    assert spelled_out["properties"].keys() == PermissionSpec.model_fields.keys()
