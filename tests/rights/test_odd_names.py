"""Windows paths, stars and braces in a file's name, and a dot in an argument's."""

import pytest

from narrowgate import Gate, InvalidInput, Refused

ME = "user:me"


def gate_for(template="file:{path:abs}", grant="*", ban=None, args=None, **tool):
    gate = Gate()
    gate.load({"tenant": "acme", "principals": [ME, "agent:a", "agent:b"]})
    gate.offer("use", resource=template, **tool)
    gate.grant("tenant:acme", "use", grant, **({"args": args} if args else {}))
    if ban:
        gate.ban(ME, "use", ban)
    return gate


def reasons(gate, cases):
    return {path: gate.check(ME, "use", args={"path": path}).reason for path in cases}


def each(reason, *paths):
    return dict.fromkeys(paths, reason)


@pytest.mark.parametrize("folder", ["C:/proj/", "c:/proj/", "C:\\proj\\", "c:\\proj\\"])
def test_every_spelling_of_a_windows_path_meets_its_grant_and_its_ban(folder):
    cases = {
        **each(
            "granted", r"C:\proj\a.txt", "c:/proj/a.txt", r"C:\proj/.\x\\a", r"\\?\C:\proj\a", "C:\\proj\\"
        ),
        **each(
            "banned", r"C:\proj\.env", r"c:\PROJ\.Env", r"C:\proj\.env.", "C:/proj/.env ", "C:/proj./.env"
        ),
        **each(
            "banned", r"C:\proj\.env::$DATA", r"C:\proj\.env:x", r"\\.\c:\proj\.env", r"\\pc\C$\proj\.env"
        ),
        **each("no_grant", r"D:\proj\a", r"C:\proj2\a", "C:\\", "/proj/a", r"\\proj\a\b"),
        **each(
            "invalid_request", r"C:\proj\..\a", r"C:\proj\.. \a", r"C:proj\a", "C:", r"\proj\a", r"proj\a"
        ),
        **each("invalid_request", r"C:\proj\NUL", r"\\.\PhysicalDrive0", r"/proj\a"),
    }
    assert reasons(gate_for(grant=f"file:{folder}**", ban=f"file:{folder}.env"), cases) == cases


@pytest.mark.parametrize(
    "ban", [r"file:\\srv\docs\hr\**", "file://srv/docs/hr/**", "file:UNC:/srv/docs/hr/**"]
)
def test_a_share(ban):
    cases = each("banned", r"\\srv\docs\hr\a", r"\\SRV\Docs\HR", r"\\?\UNC\srv\docs\hr\a")
    cases |= each("granted", r"\\srv\docs\a")
    assert reasons(gate_for(grant=r"file:\\srv\docs\**", ban=ban, recursive=True), [r"\\srv\DOCS"]) == each(
        "banned", r"\\srv\DOCS"
    )
    assert reasons(gate_for(grant=r"file:\\srv\docs\**", ban=ban), cases) == cases


@pytest.mark.parametrize("template", ["file:C:/proj/{path:rel}", "file:c:\\proj\\{path:rel}"])
def test_a_relative_path_under_a_windows_folder(template):
    cases = each("granted", r"src\a.py", "a", "") | each("banned", ".ENV", r".\.env.")
    cases |= each("invalid_request", r"..\a", r"\a", r"D:\a", "D:a", r"\\srv\a", r"~\a")
    assert reasons(gate_for(template, "file:C:/proj/**", "file:C:/proj/.env"), cases) == cases


@pytest.mark.parametrize("ban", ["file:/**/.env", "file:/proj/.env", "file:**/.env"])
def test_a_ban_with_no_drive_holds_on_every_drive(ban):
    cases = each("banned", r"C:\proj\.env", r"d:\Proj\.ENV") | each("granted", r"C:\proj\a")
    assert reasons(gate_for(ban=ban), cases) == cases


def test_windows_paths_in_given_names_and_in_path_under():
    gate = gate_for(ban="file:C:/proj/.env", args={"to": {"path_under": "c:\\proj", "optional": True}})
    assert gate.check(ME, "use", r"file:c:\proj\a", args={"path": "C:/proj/a", "to": r"C:\proj\b"})
    assert gate.check(ME, "use", "file:c:/proj/.Env.").reason == "banned"
    for path in (r"C:\proj\..\b", r"C:\proj2", "/proj/b", r"D:\proj\b"):
        assert gate.check(ME, "use", args={"path": "/a", "to": path}).reason == "no_grant"


def test_a_relative_path_may_not_start_somewhere_else():
    cases = {
        **each("invalid_request", "~", "~/pay.txt", "~bob", "~bob.b/pay", "$HOME/a", "${HOME}/a", "%TEMP%/a"),
        **each(
            "invalid_request", "file:///etc/passwd", "FILE:a", "https://x.example/a", "C:/a", " /etc/passwd"
        ),
        **each("granted", "./~", "a/~/b", "~$draft.docx", "~notes.txt", "$id/page.tsx", "a:b", "a~"),
    }
    assert reasons(gate_for("file:/proj/{path:rel}", "file:/proj/**"), cases) == cases


def test_a_star_in_a_files_name_is_reached_but_dodges_no_ban():
    gate = gate_for(grant="file:/proj/**", ban=["file:**/.env", "file:/proj/keys/*.pem"])
    cases = each("granted", "/proj/a*b.txt", "/proj/x*/a", "/proj/keys/*.txt") | each("no_grant", "/pro*/a")
    cases |= each("banned", "/proj/*", "/proj/.e*", "/proj/k*/a.pem", "/proj/keys/a*")
    cases |= each("invalid_request", "/proj/**")
    assert reasons(gate, cases) == cases
    assert gate.check(ME, "use", "file:/proj/a*b.txt").reason == "invalid_request"
    assert reasons(gate_for("order:{path}"), ["*"]) == each("invalid_request", "*")
    assert gate.audit_replay().confirmed == len(cases)


@pytest.mark.parametrize("recursive", [False, True])
def test_a_star_dodges_no_ban_on_a_container(recursive):
    gate = gate_for(ban="label:secret", recursive=recursive)
    gate.add("label:secret", "contains", "file:/proj/hr/pay.txt")
    cases = each("banned", "/proj/hr/*", "/proj/*/pay.*", "/*/*/*") | each("granted", "/proj/hr/*.md", "/x*")
    cases |= each("banned" if recursive else "granted", "/proj/h*", "/*")
    assert reasons(gate, cases) == cases


def test_a_doubled_brace_is_a_brace():
    cases = each("banned", "/app/{-$lang}", "/app/{-$lang}/a") | each("granted", "/app/{{-$lang}}", "/app/en")
    assert reasons(gate_for(ban="file:/app/{{-$lang}}/**"), cases) == cases
    gate = gate_for("file:/{{a}}/{{{path}}}", "file:/{{a}}/{{b}}")
    assert reasons(gate, "bc") == {"b": "granted", "c": "no_grant"}
    for pattern in ("file:/app/{-$lang}/**", "file:/{owner}", "file:/{{a}", "file:/{{{a}}}"):
        with pytest.raises(InvalidInput, match=r"write \{\{ and \}\}"):
            gate.ban(ME, "use", pattern)


def hand_on(gate, wide, narrow):
    task = gate.start_task(principal=ME, agent="agent:a", scope=[{"actions": "use", **wide}])
    return gate.delegate(task, by="agent:a", to="agent:b", scope=[{"actions": "use", **narrow}])


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ({"resources": "file:/{{a}}/*"}, {"resources": "file:/{{a}}/b*"}),
        ({"resources": "file:/{{*}}"}, {"resources": "file:/{{{{a}}}}"}),
        ({"resources": "file:c:/proj/**"}, {"resources": r"file:C:\proj\src\**"}),
        ({"args": {"to": {"path_under": "C:/proj"}}}, {"args": {"to": {"path_under": r"c:\proj\src"}}}),
        ({"args": {r"page\.size": {"max": 50}}}, {"args": {r"page\.size": {"max": 5}}}),
    ],
)
def test_a_handoff_narrows_them_and_cannot_widen_them(wide, narrow):
    assert hand_on(gate_for(), wide, narrow)
    with pytest.raises(Refused):
        hand_on(gate_for(), narrow, wide)


def test_an_argument_with_a_dot_in_its_name():
    gate = gate_for(r"list:{list\.id}", args={r"page\.size": {"max": 50}})
    assert gate.check(ME, "use", args={"list.id": 7, "page.size": 50}).resources == ["list:7"]
    cases = [({"page.size": 50}, True), ({"page.size": 51}, False), ({"page": {"size": 1}}, False)]
    for args, allowed in cases:
        assert gate.check(ME, "use", args={"list.id": 7, **args}).allowed is allowed
    gate.offer("page", args=["page.size"], charges={"rows": r"page\.size"})
    gate.grant(ME, "page", "*", args={r"page\.size": {"max": 50}})
    assert gate.authorize(ME, "page", args={"page.size": 50})
    with pytest.raises(InvalidInput, match=r"write page\\\.size"):
        gate.grant(ME, "page", "*", args={"page.size": {"max": 50}})
