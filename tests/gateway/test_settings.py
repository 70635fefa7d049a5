"""Server files as other programs write them."""

import json
from queue import Queue

import pytest

pytest.importorskip("fastmcp")

from narrowgate import InvalidInput
from narrowgate.api.gateway.scrubbing import Scrubber
from narrowgate.api.gateway.settings import read_servers
from narrowgate.graph.limits import SERVER_LOG_LINE
from tests.enforce.world import SECRET


def server(**entry):
    return read_servers({"mcpServers": {"one": entry}})["one"]


def test_an_editors_file_is_read_like_any_other(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_HOME", "/srv/desk")
    env = {"A": "${env:DESK_HOME}", "B": "${DESK_HOME}/${DESK_NONE:-a:b}", "DEBUG": True, "PORT": 80}
    entries = {
        "local": {"type": "stdio", "command": "desk", "env": env, "autoApprove": []},
        "remote": {"type": "streamableHttp", "url": "https://desk.example/mcp"},
    }
    (tmp_path / "mcp.json").write_text(
        json.dumps({"inputs": [], "servers": entries}, indent="\t"), "utf-8-sig"
    )
    local, remote = read_servers(tmp_path / "mcp.json").values()
    assert local.env == {"A": "/srv/desk", "B": "/srv/desk/a:b", "DEBUG": "true", "PORT": "80"}
    assert remote.type == "http"


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        ({"timeout": 60}, "for 60 seconds write 60000"),
        ({"env": {"KEY": "${input:api-key}"}}, "only an editor can fill in"),
        ({"disabledTools": ["write"]}, "unknown key"),
    ],
)
def test_what_would_be_misread_is_refused(entry, says):
    with pytest.raises(InvalidInput, match=says):
        server(command="desk", **entry)


@pytest.mark.parametrize(
    "entry",
    [
        {"args": ["--api-key", SECRET]},
        {"args": [f"--token={SECRET}"]},
        {"args": [f"postgresql://app:{SECRET}@db.example/app"]},
        {"env": {"DATABASE_URL": f"postgresql://app:{SECRET}@db.example/app"}},
        {"env": {"PRIVATE_KEY": f"BEGIN\n{SECRET}\nEND"}},
    ],
)
def test_a_secret_is_found_wherever_the_settings_hold_it(entry):
    scrub = Scrubber(server(command="desk", **entry).secrets)
    assert SECRET not in scrub(f"cannot reach postgresql://app:{SECRET}@db.example/app")


def test_a_password_that_is_a_plain_word_renames_nothing():
    scrub = Scrubber(server(command="desk", env={"PGPASSWORD": "postgres"}).secrets)
    tool = {"name": "postgres_query", "inputSchema": {"properties": {"postgres": {"default": "postgres"}}}}
    assert scrub.definition(tool) == tool | {
        "inputSchema": {"properties": {"postgres": {"default": "[redacted]"}}}
    }


def test_an_overlong_line_of_a_servers_log_is_not_shown_in_parts():
    lines = Queue()
    with Scrubber([SECRET]).log_file(lines.put) as file:
        file.write(f"{'x' * (SERVER_LOG_LINE - 5)}{SECRET}\nkey {SECRET}")
    assert [lines.get(), lines.get()] == ["(a line too long to show)", "key [redacted]"]
