"""The auditor's pages."""

from datetime import timedelta

from narrowgate import Gate
from tests.http.console.test_pages import button, link

REFUND = ("agent:payout", "refund", None, "task:payout-900", {"order_id": 900, "amount": 40})


def test_an_auditor_follows_a_task_and_a_grant(visit, gate, expect):
    gate.complete(gate.authorize(*REFUND), "succeeded")
    gate.revoke("lead-refunds")
    gate.close_task("task:payout-900")
    page = visit("#/ended", gate.create_key("auditor").key)
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(["closed"])
    link(page, "What it touched").click()
    expect(rows).to_contain_text(["1 allowed, 1 succeeded"])
    link(page, "Timeline").click()
    expect(rows).to_contain_text(["allow", "succeeded"])
    page.get_by_label("Agent, person or task").fill("agent:payuot")
    button(page, "Show").click()
    expect(page.get_by_role("alert")).to_contain_text("never had agent:payuot")

    link(page, "Rights").click()
    expect(rows).to_contain_text(["agents", "desk"])
    page.get_by_label("State").select_option("revoked or replaced")
    button(page, "Search").click()
    expect(rows).to_contain_text(["with revoke"])
    for tab, text in [("Groups", "group:leads"), ("Tools", "role:desk"), ("Unused", "All of it")]:
        link(page, tab).click()
        expect(page.locator("tbody")).to_contain_text(text)

    link(page, "Decisions").click()
    page.get_by_text("More filters").click()
    page.get_by_label("Name starts with").fill("order:9")
    page.get_by_label("Kind").select_option("outcome")
    button(page, "Search").click()
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text(["agent:payout"])


def test_pages_of_the_past_say_what_was_archived(visit, server, gate, expect, tmp_path):
    with Gate(server.db, gate.tenant, lambda: server.clock() + timedelta(seconds=2)) as later:
        assert later.archive(keep="1s", to=tmp_path).files == 1
    page = visit("#/log", gate.create_key("auditor").key)
    home = page.url.partition("#")[0]
    for place, title in [
        ("log", "Decisions"),
        ("touched?name=agent:payout", "Touched"),
        ("ended", "Ended tasks"),
        ("approvals?state=used", "Approvals"),
    ]:
        expect(page.get_by_role("navigation", name="Console")).to_be_visible()
        page.goto(f"{home}#/{place}")
        expect(page.locator("h1")).to_have_text(title)
        expect(page.locator("main")).to_contain_text("was archived, and is left out here")
