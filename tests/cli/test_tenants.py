"""Loading a model, or activating a bundle, for many tenants in one command."""

from pathlib import Path

import pytest

from tests.support.shared_data import ROOT

MODEL = (ROOT / "examples/mailboxes.yaml").read_text("utf-8")


@pytest.fixture
def three(run):
    Path("mail.yaml").write_text(MODEL)
    made = run("load mail.yaml --tenants 'eu-1, eu-2' --tenants us-1 --create")
    assert made.code == 0 and made.out.endswith("tenants: 3; done: 3; failed: 0\n"), made
    return run


def test_a_preview_exits_1_if_it_may_widen_anywhere(three):
    assert three("load mail.yaml --all-tenants --dry-run").code == 0
    Path("mail.yaml").write_text(MODEL.replace('"mailbox:{user}"', '"mailbox:*"'))
    assert three("load mail.yaml --tenants 'eu-*'").code == 0
    shown = three("load mail.yaml --all-tenants --dry-run --json")
    assert (shown.code, shown.json["may_widen"]) == (1, ["us-1"])
    assert [each["result"]["verdict"] for each in shown.json["tenants"]] == [
        "no_change",
        "no_change",
        "widens",
    ]


def test_a_failure_is_reported_beside_the_rest_and_exits_2(three):
    ran = three("load mail.yaml --tenants eu-1,eu-3")
    assert ran.code == 2 and "mail: no change" in ran.out and ran.out.endswith("failed in: eu-3\n")
    failed = three("load mail.yaml --tenants eu-1,eu-3 --json").json
    assert failed["failed"] == ["eu-3"] and "no tenant" in failed["tenants"][1]["error"]["message"]


@pytest.mark.parametrize(
    ("options", "message"),
    [("", "choose with"), ("--all-tenants --tenant eu-1", "only one"), ("--tenants ''", "at least one")],
)
def test_it_must_be_clear_which_tenants_are_meant(three, options, message):
    ran = three(f"load mail.yaml {options}")
    assert ran.code == 2 and message in ran.err


@pytest.mark.parametrize("slip", ["eu-3", "eu-1,eu-2"])
def test_a_slip_in_one_tenant_makes_none(three, slip):
    ran = three(f"load mail.yaml --tenant {slip}")
    assert ran.code == 2 and "--create makes it" in ran.err
    assert "tenants: 3;" in three("load mail.yaml --all-tenants").out
    assert three(f"load mail.yaml --tenant {slip} --create").code == 0
    assert "tenants: 4;" in three("load mail.yaml --all-tenants").out


@pytest.mark.parametrize("options", ["--tenant a", "--tenants a,b", "--all-tenants"])
def test_with_no_store_the_advice_is_not_what_was_just_tried(run, options):
    Path("mail.yaml").write_text(MODEL)
    ran = run(f"load mail.yaml {options}")
    assert ran.code == 2 and "add --create" in ran.err and "load FILE" not in ran.err
    assert not Path("narrowgate.db").exists()


def test_a_bad_file_leaves_no_store(run):
    Path("mail.yaml").write_text(MODEL.replace("{user}", "{usr}"))
    ran = run("load mail.yaml --tenants a,b --create")
    assert ran.code == 2 and ran.err.count("mail.yaml:7") == 1 and not Path("narrowgate.db").exists()


def test_the_other_commands_take_the_shared_model(three):
    assert three("lint mail.yaml").out == three("lint mail.yaml --tenant eu-1").out == "ok\n"
    assert three("load mail.yaml --tenant eu-1").code == 0


def test_a_bundle_is_previewed_and_activated_for_each(three):
    def policy(decision):
        rule = {"capabilities": {"read_mail": {"decision": decision}}}
        Path("rules.yaml").write_text(f"policy: {rule}")

    policy("deny")
    assert three("bundle activate rules.yaml --all-tenants --dry-run").code == 0
    assert three("bundle list --tenant eu-1").out == "no bundles\n"
    assert three("bundle activate rules.yaml --all-tenants").out.count("activated rules") == 3
    policy("allow")
    assert three("bundle activate rules.yaml --tenants 'eu-*' --dry-run --json").json["may_widen"] == [
        "eu-1",
        "eu-2",
    ]
    assert three("bundle activate rules.yaml --tenant us-1 --dry-run").code == 1
