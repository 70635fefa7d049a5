import json
import shutil

from narrowgate import Gate
from tests.http.servers import server_process
from tests.typescript.conftest import PACKAGE, run


def test_the_example_is_short():
    assert len((PACKAGE / "example/agent.js").read_text().splitlines()) < 40


def test_the_example_denies_stops_an_injection_hands_on_and_resumes_after_a_restart(installed, tmp_path):
    shipped, db = installed / "node_modules/narrowgate/example", tmp_path / "store.db"
    example = shutil.copy(shipped / "agent.js", installed / "agent.mjs")

    def printed():
        with server_process(db) as server:
            return run("node", example, folder=tmp_path, url=server.url, key=key).splitlines()

    with Gate(db, "shop") as gate:
        gate.load(shipped / "model.yaml")
        key = gate.create_key("runtime").key
        too_much, injected, waits, approval_id = printed()
        assert too_much.startswith("Denied (no_grant)")
        assert injected.startswith("Denied (unvouched_target)") and "read_inbox" in injected
        assert waits == f"Approval required ({approval_id})"
        approval = gate.approval(approval_id)
        child = gate.task(approval.task)
        assert (approval.subject, approval.args) == ("agent:billing", {"order": "A71", "amount": 400})
        assert child.parent == json.loads((tmp_path / "run.json").read_text())["task"]["id"]

        gate.resolve(approval_id, by="user:mia", decision="approved")
        assert printed() == ["Paid 400", "The refund is paid."]
        assert gate.task(child.id).state == "closed"
