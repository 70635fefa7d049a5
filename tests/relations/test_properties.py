"""On random models and tuples, with cycles, exclusions, wildcards and doubtful conditions:

- `prove` agrees with a naive evaluator that works on whole sets;
- a proof's tuples are enough by themselves;
- both listings agree with `prove`.
"""

from functools import cache
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from narrowgate.graph.relations import RelationTuple, Undecided, list_objects, list_users, prove, queries
from tests.relations.support import doc_model, index_of

DOCS = ["doc:1", "doc:2", "doc:3"]
RELATIONS = ["a", "b", "c"]
PEOPLE = ["user:ann", "user:bob"]
STRANGER = "user:stranger"
USERSETS = [f"{doc}#{relation}" for doc in DOCS for relation in RELATIONS]
KINDS = ["user", "user:*", "doc#a", "doc#b", "doc#c"]
DIRECT = "[" + ", ".join(KINDS + [f"{kind} with flag" for kind in KINDS]) + "]"
OPERATORS = st.sampled_from(["or", "and", "but not", "but not"])


def definitions(position):
    """A relation names only earlier ones on its own object, as it must; tuples make the cycles."""
    earlier = ["own", *RELATIONS[:position]]
    inherited = [(f"{name} from parent", "or", "own") for name in RELATIONS]
    leaves = st.sampled_from(
        earlier * 2 + inherited + [f"{name} from parent" for name in RELATIONS[:position]]
    )
    operands = leaves | st.tuples(leaves, OPERATORS, leaves)
    direct = st.tuples(st.just(DIRECT), OPERATORS, operands)
    return st.one_of(st.just(DIRECT), direct, st.tuples(direct, OPERATORS, operands), operands)


def facts(users, relations):
    conditions = st.sampled_from([()] * 7 + [("flag", {"on": True}), ("flag", {"on": False}), ("flag",)])
    names = st.tuples(*map(st.sampled_from, (users, relations, DOCS)))
    return st.builds(lambda names, condition: RelationTuple(*names, *condition), names, conditions)


WORLDS = st.tuples(
    st.tuples(*map(definitions, range(len(RELATIONS)))),
    st.lists(facts([*PEOPLE, "user:*"], [*RELATIONS, "own"]), min_size=3, max_size=12),
    st.lists(facts(USERSETS, RELATIONS) | facts(DOCS, ["parent"]), min_size=2, max_size=9),
)


def written(expression):
    if isinstance(expression, str):
        return expression
    return f"({written(expression[0])} {expression[1]} {written(expression[2])})"


@cache
def model_of(expressions):
    defines = [
        f"{name}: {written(expression)}" for name, expression in zip(RELATIONS, expressions, strict=True)
    ]
    rest = "condition flag(on: bool) { on }"
    return doc_model(*defines, f"own: {DIRECT}", "parent: [doc, doc with flag]", rest=rest)


def naive(expressions, tuples, user):
    """The sets of (object, relation) that surely and possibly hold, by the textbook alternating fixpoint."""
    rules = {**dict(zip(RELATIONS, expressions, strict=True)), "own": DIRECT}

    def parts(expression):
        yield expression
        if not isinstance(expression, str):
            yield from parts(expression[0])
            yield from parts(expression[2])

    def least(opposite, hopeful):
        live = [t for t in tuples if not t.condition or (t.context["on"] if t.context else hopeful)]
        held = set()

        def named(doc, relation):
            return user == f"{doc}#{relation}" or (doc, relation, rules[relation]) in held

        def holds(doc, relation, part):
            if part == DIRECT:
                users = [t.user for t in live if (t.object, t.relation) == (doc, relation)]
                return any(
                    named(*name.split("#")) if "#" in name else name in (user, user.split(":")[0] + ":*")
                    for name in users
                )
            if part in rules:
                return named(doc, part)
            if isinstance(part, str):
                parents = [t.user for t in live if (t.object, t.relation) == (doc, "parent")]
                return any(named(parent, part[0]) for parent in parents)
            left, right = (doc, relation, part[0]), (doc, relation, part[2])
            if part[1] == "but not":
                return left in held and right not in opposite
            return (any if part[1] == "or" else all)((left in held, right in held))

        goals = [(doc, name, part) for doc in DOCS for name in rules for part in parts(rules[name])]
        while new := {goal for goal in goals if goal not in held and holds(*goal)}:
            held |= new
        return held, {(doc, name) for doc in DOCS for name in rules if named(doc, name)}

    sure = set()
    while True:
        possible, possible_relations = least(sure, True)
        surer, sure_relations = least(possible, False)
        if surer == sure:
            return sure_relations, possible_relations
        sure = surer


def attempt(query, *arguments):
    try:
        return query(*arguments)
    except Undecided:
        return "undecided"


def verdict(model, index, user, relation, doc):
    proof = attempt(prove, model, index, user, relation, doc)
    return proof if proof == "undecided" else proof is not None


@pytest.fixture(params=[("_search_up", "_search_down"), ("_search_down", "_search_up")], ids=["down", "up"])
def one_direction(request, monkeypatch):
    """A check may be answered from either end, so each is tested alone."""
    unused, used = request.param
    monkeypatch.setattr(queries, unused, getattr(queries, used))


@pytest.mark.usefixtures("one_direction")
@given(world=WORLDS, userset=st.sampled_from(USERSETS))
def test_checks_and_object_lists_agree_with_the_naive_evaluator_and_proofs_suffice(world, userset):
    expressions, tuples = world[0], world[1] + world[2]
    model, index = model_of(expressions), index_of(*tuples)
    for user in [*PEOPLE, "user:*", userset]:
        sure, possible = naive(expressions, tuples, user)
        for relation, doc in product(RELATIONS, DOCS):
            expected = (doc, relation) in sure or ((doc, relation) in possible and "undecided")
            assert verdict(model, index, user, relation, doc) == expected
            if expected is True:
                alone = index_of(*(tuples[id] for id in prove(model, index, user, relation, doc)))
                assert verdict(model, alone, user, relation, doc) is True
        for relation in RELATIONS:
            in_doubt = any(name == relation for _, name in possible - sure)
            expected = "undecided" if in_doubt else [doc for doc in DOCS if (doc, relation) in sure]
            assert attempt(list_objects, model, index, user, relation, "doc") == expected


@given(WORLDS)
def test_a_list_of_users_covers_exactly_those_for_whom_the_relation_holds(world):
    model, index = model_of(world[0]), index_of(*world[1], *world[2])
    context = {"on": True}
    for relation, doc in product(RELATIONS, DOCS):
        users = [*PEOPLE, STRANGER, *(f"{other}#b" for other in DOCS)]
        proofs = {user: attempt(prove, model, index, user, relation, doc, context) for user in users}
        listed = attempt(list_users, model, index, doc, relation, ["user", "doc#b"], context)
        assert (listed == "undecided") == ("undecided" in proofs.values())
        for user, proof in proofs.items() if listed != "undecided" else ():
            by_wildcard = "#" not in user and "user:*" in listed.users and user not in listed.excluded
            assert (user in listed.users or by_wildcard) == (proof is not None)
