"""`given` and `check`."""

import json
import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from govern import Limits, PolicyError
from govern.core.handover import authority
from govern.policy import cel
from govern.policy.expressions import Evaluator
from tests.core.support import Team, on_disk, rule

CLAIM = {"claim": {"tool": "claims.get", "same": "claim"}}
MEMBER = {"member": {"tool": "members.get", "same": {"id": "claim.member"}}}


def checked(check, args=None, user=None, **more):
    team = Team(constraints=[rule(tool="pay", check=check, **more)], start=None)
    team.begin("one", "Mail kim@broker.example.", user=user)
    return team.call("pay", args)


def after_lookup(check, result, args=None, **sections):
    team = Team(constraints=[rule(tool="pay", given=CLAIM, check=check)], **sections)
    team.use("claims.get", {"claim": "c1"}, result=result)
    return team.call("pay", {"claim": "c1", **(args or {})})


@pytest.mark.parametrize(
    "check",
    [
        "25 / 2 == 12.5 && 0.1 + 0.2 == 0.3 && 140 * 0.5 == 70 && 100 / 3 * 3 == 100",
        "-7 % 3 == -1 && 7.5 % 2 == 1.5 && -args.n == 0 - 2.5 && 9007199254740993 > 9007199254740992.0",
        "sum(args.parts.map(p, p.amount)) == 0.3 && sum([]) == 0 && args.parts[4 / 4].amount == 0.2",
        "args.parts.exists_one(p, p.amount > 0.1) && size(args.parts.filter(p, p.amount > 1)) == 0",
        "args.parts.map(p, p.amount > 0.1, p.amount * 10) == [2] && {'a': 1}.all(key, key == 'a')",
        "has(args.n) && !has(args.other) && !has(args.empty) && args.empty == null && 'n' in args",
        "args.missing > 1 || true",
        "math.abs(0.1 - 0.3) == 0.2 && math.round(args.n) == 3 && math.round(-args.n) == -3",
        "math.floor(-args.n) == -3 && math.ceil(args.n) == 3 && math.trunc(-args.n) == -2",
        "math.least(3, args.n, 4) == 2.5 && math.greatest(args.parts.map(p, p.amount)) == 0.2",
        "'DE89 3704'.replace(' ', '') == 'DE893704' && args.name.replace('MIL', 'va') == 'Éva'",
        "args.name.lowerAscii().startsWith('é') == false && args.name.size() == 4 && args.name.matches('^É')",
        "date('2 March 2026') + duration('2d') == timestamp('2026-03-04T00:00:00Z')",
        "date('2026-03-01T23:30:00Z').getDayOfWeek('Europe/Berlin') == 1 && duration('90m').getHours() == 1",
        "now > date('2026-01-01') && agent == 'lead' && tool == 'pay' && duration('-1s') < duration('0s')",
        "int(args.n) == 2 && double('2.5') == args.n && string(args.n) + '%' == '2.5%' && 7 == '7'",
        "grounded('kim@broker.example') && !grounded(['kim@broker.example', 'eve@evil.example'])",
        "{1: 'one'}[1.0] == 'one' && (args.n > 2 ? 'big' : 'small') in ['big', 3]",
    ],
)
def test_expressions_mean_what_they_do_on_paper(check):
    args = {"n": 2.5, "parts": [{"amount": 0.1}, {"amount": 0.2}], "empty": None, "name": "ÉMIL"}
    assert (decision := checked(check, args)).verdict == "allow", decision.reason
    assert "does not meet" in checked(f"!({check})", args).reason


NUMBERS = st.recursive(
    st.integers(-9, 9).map(str),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+-*%"), inner),
    max_leaves=4,
)
CONDITIONS = st.recursive(
    st.builds("{} {} {}".format, NUMBERS, st.sampled_from(["<", "<=", "==", "!=", ">"]), NUMBERS)
    | st.builds(
        "[{}, {}].{}(x, 6 % x == {})".format, *[NUMBERS] * 2, st.sampled_from(["all", "exists"]), NUMBERS
    ),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["&&", "||"]), inner)
        | st.builds("!({})".format, inner)
        | st.builds("({} ? {} : {})".format, inner, inner, inner)
    ),
    max_leaves=4,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(CONDITIONS)
def test_on_whole_numbers_it_agrees_with_cels_own_runtime(source):
    from cel_expr_python.cel import NewEnv

    theirs = NewEnv().compile(source).eval(data={}).value()
    for text in source, str(cel.parse(source)):  # A reason prints the expression anew.
        try:
            ours = Evaluator(10_000, bool).value(cel.parse(text), {})
        except cel.ExpressionError:
            ours = None
        assert ours is (theirs if isinstance(theirs, bool) else None)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.integers(1, 10**9), st.integers(1, 100))
def test_a_share_is_exact_to_the_cent(cents, percent):
    names = {"billed": cents / 100, "rate": percent / 100}
    assert Evaluator(100, bool).value(cel.parse("billed * rate"), names) == Fraction(cents * percent, 10_000)


@pytest.mark.parametrize(
    ("check", "args", "says"),
    [
        ("args.amount <= 5", {}, "args.amount is absent."),
        ("args.a.b != 5", {"a": "x"}, "args.a.b is absent, since args.a is text."),
        ("args.amount <= 5", {"amount": "1"}, "args.amount is text, and has to be a number."),
        ("args.amount <= '200'", {"amount": "1000"}, "args.amount is text"),
        ("args.amount <= 5", {"amount": True}, "is true or false"),
        ("args.table != 'users'", {"table": ["users"]}, "a list and text"),
        ("!(args.table in ['users'])", {"table": ["users"]}, "cannot be worked out"),
        ("args.to.endsWith('@a.example')", {"to": "x@a.example\0@evil.example"}, "cannot be worked out"),
        ("args.xs.all(x, x.n > 0)", {"xs": [{"n": 1}, {}]}, "x.n is absent (x is an item of args.xs)."),
        ("args.xs[-1] == 1", {"xs": [1]}, "args.xs[-1] is absent."),
        ("1 / args.n > 0", {"n": 0}, "1 / args.n cannot be worked out"),
        ("date(args.day) < now", {"day": "03/04/2026"}, "args.day could be day first or month first"),
        ("args.flag", {"flag": "false"}, "has to be true or false"),
        ("user.id != 'x'", {}, "user.id is absent, since this run has no user."),
    ],
)
def test_an_error_denies_whatever_the_rule_would_do_otherwise(check, args, says):
    decision = checked(check, args, otherwise="escalate")
    assert (decision.verdict, decision.constraints) == ("deny", ["rule"])
    assert says in decision.reason


@pytest.mark.parametrize(
    ("check", "says"),
    [
        ("args.n > 0 && args.n * 2 <= 5", "args.n * 2 <= 5 is false: args.n * 2 is 6."),
        ("args.n / 9 > 1", "args.n / 9 > 1 is false: args.n / 9 is 0.333333…."),
        (
            "args.n < 1 || !(2 in args.xs)",
            "args.n < 1 is false: args.n is 3. 2 in args.xs is true: args.xs is [1, 2].",
        ),
        ("args.xs.all(x, x < 2)", "x < 2 is false: x is 2."),
        ("args.n > 1 ? args.n > 5 : true", "args.n > 5 is false: args.n is 3."),
    ],
)
def test_the_reason_shows_the_comparison_that_failed(check, says):
    assert checked(check, {"n": 3, "xs": [1, 2]}).reason.endswith(f"Keep to rule. {says}")


@pytest.mark.parametrize(
    "check",
    [
        "claim.salary < 5",
        "claim.salary * 2 + 1 < 5",
        "claim[args.field] * 2 + 1 < 5",
        "[claim.salary].all(x, x * 2 + 1 < 5)",
        "sum(claim.past.map(year, year.salary)) * 2 + 1 < 5",
        "args.copy * 2 + 1 < 5",
        "claim.note.upperAscii().substring(1) == 'x'",
    ],
)
def test_a_reason_shows_nothing_that_comes_from_a_protected_value(check):
    result = {"salary": 731, "past": [{"salary": 731}], "name": "Quill Ashby", "note": "By Quill Ashby"}
    data = {"hr": {"fields": ["salary", "name"], "readers": ["*"]}}
    reason = after_lookup(check, result, {"field": "salary", "copy": 731}, data=data).reason
    assert reason.endswith("is a protected value.")


def test_values_and_the_user_stay_out_of_the_clear_log(tmp_path, caplog):
    rules = [rule(tool="pay", check="args.to == user.email"), rule("cap", tool="buy", args={"n": {"max": 1}})]
    team = Team(constraints=rules, store=tmp_path, start=None)
    team.begin("one", user={"id": "zeno-4417", "email": "zeno@home.example"})
    assert "zeno@home.example" in team.call("pay", {"to": "quirk"}).reason
    assert "n is 987654; the most allowed is 1." in team.call("buy", {"n": 987654}).reason
    team.store.close()
    for text in "zeno", "quirk", "987654":
        assert text.encode() not in on_disk(tmp_path)
        assert text not in caplog.text


@pytest.mark.parametrize(
    "result",
    [
        {"billed": 500.1},
        '{"billed": 500.10}',
        {"billed": "500.10"},
        "{'billed': 500.1}",
        "billed: 500.1",
        [7, 500.1],
    ],
)
def test_a_lookup_is_read_however_the_tool_spells_it(result):
    tools = {"claims.get": {"columns": ["id", "billed"]}}
    for amount, verdict in (500.1, "allow"), (500.11, "deny"):
        assert after_lookup("args.n <= claim.billed", result, {"n": amount}, tools=tools).verdict == verdict


@pytest.mark.parametrize("result", [True, "true", "True"])
def test_a_lookup_may_answer_with_a_bare_yes(result):
    assert after_lookup("claim", result).verdict == "allow"


def test_amounts_that_a_tool_gives_as_text_are_not_joined_or_sorted_as_text():
    result = {"a": "100", "b": "50"}
    assert after_lookup("claim.a + claim.b == 150 && claim.b < claim.a", result).verdict == "allow"


def test_needs_lead_through_lookups_and_their_own_rules():
    rules = [
        rule(tool="pay", given=MEMBER | CLAIM, check="args.to == member.account", otherwise="escalate"),
        rule("sign-in", tool="claims.get", given={"me": {"tool": "login", "same": {"who": "user.id"}}}),
    ]
    team = Team(constraints=rules, start=None)
    team.begin("one", user="ana")

    def needs():
        decision = team.call("pay", {"claim": "c1", "to": "A"})
        assert (decision.verdict, decision.drift) == ("deny", ["accountability"])
        return [(need.tool, need.args) for need in decision.needs]

    assert needs() == [("login", {"who": "ana"}), ("claims.get", {"claim": "c1"})]
    team.use("login", {"who": "ana"}, result="ok")
    team.use("claims.get", {"claim": "c1"}, result={"member": 7})
    team.use("members.get", {"id": 8}, result={"account": "B"})
    assert needs() == [("members.get", {"id": 7})]
    found = team.use("members.get", {"id": "7"}, result={"account": "A"})
    assert team.call("pay", {"claim": "c1", "to": "B"}).verdict == "escalate"
    assert team.call("pay", {"claim": "c1", "to": "A"}).verdict == "allow"
    assert found.id in team.log()[-2]["evidence"]


@pytest.mark.parametrize("member", ["M-4471-0923", 42])
def test_a_need_gives_no_protected_value_away(member):
    team = Team(constraints=[rule(tool="pay", given=CLAIM | MEMBER)], data={"id": {"fields": ["member"]}})
    team.use("claims.get", {"claim": "c1"}, result={"member": member})
    [need] = team.call("pay", {"claim": "c1"}).needs
    assert need.tool == "members.get"
    assert str(member) not in json.dumps(need.args)


def test_a_check_sees_through_placeholders_and_arrives_during_a_run(tmp_path):
    team = Team(store=tmp_path, data={"bank": {"fields": ["account"], "readers": ["tool:pay"]}})
    hidden = team.use("claims.get", {"claim": "c1"}, result={"account": "NL91ABNA0417"}).content["account"]
    assert not team.send("constrain", constraint=rule(check="clam.x == 1", given=CLAIM)).admitted
    added = rule(tool="pay", given=CLAIM, check="args.to == claim.account")
    assert team.send("constrain", constraint=added).admitted
    team.reopen()
    assert [team.call("pay", {"claim": "c1", "to": to}).admitted for to in (hidden, "x")] == [True, False]


@pytest.mark.parametrize(
    "check",
    [
        "claim.xs.all(a, claim.xs.all(b, a + b >= 0)) || true",
        "claim.xs.all(a, !(-1 in claim.xs))",
        "size(claim.xs.map(a, claim.text + claim.text)) > 0",
        "claim.xs.all(a, !claim.text.contains(claim.text + 'b'))",
        "claim.xs.all(a, size(claim.text.split('')) > 0)",
    ],
)
def test_a_huge_result_uses_up_the_budget_and_denies(check):
    result = {"xs": list(range(1000)), "text": "a" * 100_000}
    decision = after_lookup(check, result, limits=Limits(check_steps=50_000))
    assert decision.verdict == "deny"
    assert "more than 50,000 steps" in decision.reason


def test_a_long_list_fits_the_budget():
    rows = [{"id": number} for number in range(20_000)]
    assert after_lookup("claim.exists(row, row.id == args.n)", rows, {"n": 19_999}).verdict == "allow"


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        (
            "check: args.n <= clam.billed",
            "column 11 of the expression, at 'clam.billed': unknown name 'clam'; did you mean 'claim'?",
        ),
        ("check: amount < 5", "(an argument is args.amount)"),
        (
            "check: args.n < 5 and true",
            "unexpected token after expression; did you mean '&&'?",
        ),
        (
            "check: args.to.endswith('x')",
            "at 'endswith('x')': unknown function 'endswith'; did you mean 'endsWith'?",
        ),
        ("check: abs(args.n) < 1", "did you mean 'math.abs'?"),
        ("check: max(args.n, 2) < 3", "did you mean 'math.greatest'?"),
        ("check: args.n + 1", "it has to be true or false"),
        ("check: args.xs.all(x > 1)", "write LIST.all(x, …)"),
        ("check: has(args)", "write has(args.FIELD)"),
        ("check: now.getHours('Europe/Berln') > 1", "getHours cannot read"),
        ("check: args.to.matches('(')", "matches cannot read"),
        ("check: now > date('03/04/2026')", "date cannot read"),
        ("check: " + "(" * 5000, "too long or too deeply nested"),
        ("check: true", "has to be an expression"),
        ("evidence: {tool: a, same: {id: claims.id}}", "did you mean 'claim'?"),
        ("evidence: {tool: a, same: {id: 5}}", "has to be an expression"),
        ("approval: {count: 2}", "needs 'otherwise: escalate'"),
    ],
    ids=lambda value: value[:40],
)
def test_a_broken_rule_is_refused_with_its_place(tmp_path, keys, says):
    from govern import Governor

    text = f"constraints:\n  - id: r\n    text: R.\n    given: {json.dumps(CLAIM)}\n    {keys}\n"
    (file := tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(PolicyError) as refusal:
        Governor(file, ":memory:")
    assert says in refusal.value.cause
    assert refusal.value.line == (2 if keys.startswith("approval") else 5)


@pytest.mark.parametrize(
    ("lookups", "says"),
    [
        ({"user": {"tool": "a"}}, "cannot name a lookup"),
        (
            {"a": {"tool": "a", "same": {"x": "b.x"}}, "b": {"tool": "b", "same": {"x": "a.x"}}},
            "wait for each other",
        ),
    ],
)
def test_lookups_that_cannot_work_are_refused(lookups, says):
    with pytest.raises(PolicyError, match=says):
        Team(constraints=[rule(given=lookups)])


def test_the_users_values_ground_arguments_and_ask_for_nothing():
    rules = [rule(tool="mail", grounded="to"), rule("asked", tool="drop", requested={"says": "delete"})]
    team = Team(constraints=rules, start=None)
    team.begin("one", user={"id": 7, "email": "ana@home.example", "roles": "delete"})
    assert [team.call("mail", {"to": to}).admitted for to in ("ana@home.example", "x@y.example")] == [
        True,
        False,
    ]
    assert not team.call("drop").admitted


def test_only_the_hosts_first_start_names_the_user():
    rules = [
        rule(tool="pay", check="'boss' in user.roles"),
        rule("cedar", tool="buy", cedar='context.user.roles.contains("boss") && context.user.id == "ana"'),
    ]
    team, boss = Team(constraints=rules), {"id": "ana", "roles": ["boss"]}
    assert not team.send("start", agent="lead", user=boss).admitted
    assert "this run has no user" in team.call("buy").reason
    for run, verified in ("two", False), ("three", True):
        team.begin(run, user=boss, verified=verified)
        assert [team.call("pay").admitted, team.call("buy").admitted] == [verified, verified]


def test_a_remote_peer_gets_a_ban_for_what_it_cannot_tell():
    rules = [
        rule("sum", tool="a", given=CLAIM, check="args.n <= claim.billed"),
        rule("who", tool="b", when={"n": {"min": 5}}, check="!has(user.intern)"),
        rule("which", tool="c", check="agent != 'aide'"),
        rule("other", tool="d", never=True, otherwise="escalate", approval={"independent": True}),
    ]
    team = Team(constraints=rules)
    grant, state = team.delegate(remote=True).id, team.interceptor.journal("one").state()
    sent = authority(state, state.grants.all[grant, "aide"], team.now).constraints
    assert sent[0] == state.policy.file.constraints[0]
    assert [(each.never, each.otherwise, bool(each.when)) for each in sent[1:]] == [
        (True, "deny", True),
        (True, "deny", False),
        (True, "deny", False),
    ]


def test_cel_is_loaded_only_for_a_policy_with_an_expression():
    code = (
        "import sys, govern; govern.Governor({'constraints': [{'id': 'r', 'text': 'R.', 'never': True}]},"
        " ':memory:'); assert 'cel_expr_python' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "check",
    [
        "math.least([]) == 0",
        "math.abs(args.name) > 0",
        "args.name" + ".replace('', args.name)" * 20 + " != ''",
    ],
)
def test_a_function_that_cannot_be_worked_out_denies(check):
    assert checked(check, {"name": "a name"}).verdict == "deny"
