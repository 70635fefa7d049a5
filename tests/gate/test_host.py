"""A gate leaves alone the settings of the program that it runs in."""

import gc
import sys

from narrowgate import Gate
from tests.http.conftest import support_model


def test_no_call_on_a_whole_graph_sets_the_collector_or_the_switch_interval(tmp_path, monkeypatch):
    changed, model = [], support_model("acme")
    settings = {gc: ["disable", "enable", "freeze", "set_threshold", "collect"], sys: ["setswitchinterval"]}
    for module, names in settings.items():
        for name in names:
            monkeypatch.setattr(module, name, lambda *_, name=name: changed.append(name))
    with Gate(tmp_path / "s.db", "acme") as gate:
        gate.load(model)
        assert gate.preview(model).verdict == "no_change"
        gate.lint()
    with Gate(tmp_path / "s.db") as gate:
        assert gate.who_can("search_docs")
    assert changed == []
