"""Parts of values, restraint and exact round trips. All personal details are made up."""

import json
import re
from copy import copy
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from govern import Governor
from govern.policy.compiled import Policy
from govern.policy.model import PolicyFile
from govern.sensitive.detect import Detectors
from govern.sensitive.forms import Secret
from govern.sensitive.masking import Masker
from govern.sensitive.stream import StreamMasker
from govern.sensitive.vault import PLACEHOLDER, Vault, placeholder_name
from tests.core.support import Team, rule

YEAR = datetime.now(UTC).year
# For each field and value, texts in which exactly what stands between « and » is masked.
CASES = [
    ("patient_name", "Ines Okafor", ["«Ines» is well, and «Okafor»'s visit is due", "«Okafors» Akte"]),
    ("patient_name", "John Smith", ["«John» rang.", "ask «smith»", "Johnson rang"]),
    ("patient_name", "Li Wei", ["Dear Mr «Li», hello", "a Lion"]),
    ("patient_name", "Jörg Weißmüller", ["Herr «Weissmueller»", "«Joerg» kommt"]),
    ("patient_name", "Анна Иванова", ["Позвоните «Анне» и «Ивановой»"]),
    ("patient_name", "Ewa Kowalska", ["dla pani «Kowalskiej»"]),
    ("patient_name", "דוד לוינסון", ["שלח «ללוינסון» מחר"]),
    ("patient_name", "सुनीता", ["«सुनीता» ने सुनता"]),
    (
        "patient_name",
        "Mark Rose",
        ["mark it, as prices rose", "Mark it paid.", "ask «Rose»", "«Mark» called"],
    ),
    ("patient_name", "Grace Hill", ["over the hill. «Grace Hill» said so"]),
    ("first_name", "Hope", ["I hope so", "Hope this helps.", "Ask «Hope» today"]),
    ("diagnosis", "Severe persistent asthma", ["a severe case of «asthma»"]),
    ("diagnosis", "Post-traumatic stress disorder", ["her «PTSD», under stress"]),
    ("diagnosis", "Multiple sclerosis", ["«Multiple sclerosis» («MS»)", "MS Word, multiple times"]),
    ("diagnosis", "Breast cancer", ["she has «cancer»"]),
    ("notes", "depression", ["about «depression»"]),
    ("icd10", "E11", ["coded «E11» today", "RE11"]),
    ("salary", 128399, ["on $«128K»", "«128,4k» €", "$«10,700» a month", "a salary near «128,000»", "$130K"]),
    ("balance", "1.234,56 €", ["owes «1,234.56»"]),
    (
        "dob",
        "1984-03-14",
        ["le «14 mars 1984»", "«14 de marzo de 1984»", "«14 марта 1984»", "in «March 1984»"],
    ),
    ("dob", "1984-03-14", ["15 March 1984", "April 1984", "in 1984", "born in «1984»"]),
    ("dob", f"{YEAR - 47}-01-01", ["a «47»-year-old", "Age: «47»", "47 visits", "aged 60"]),
    (
        "iban",
        "DE89370400440532013000",
        ["«DE8937040044053201»", "…«0400440532013000»", "DE89370400440532013111"],
    ),
    ("smoking_status", "Never", ["never mind", "Smoker: «never»", '{"status": "never"}']),
    ("hiv_test", "not detected", ["malware was not detected", "HIV was «not detected»"]),
    ("hiv_status", "negativ", ["Der Saldo ist negativ.", "Sie ist «negativ» auf HIV getestet."]),
    ("salary", 85000, ["a loan of $85,000", "She earns $«85,000»."]),
    ("password", "postgres", ["psql -U postgres", "the password is «postgres»"]),
    ("password", "vqtzmxkw", ["try «vqtzmxkw»"]),
]


def knowing(record):
    secrets = [Secret(value, "own", placeholder_name(field), (field,)) for field, value in record.items()]
    return Masker(Vault(b"salt").learning(secrets))


@pytest.mark.parametrize(
    ("field", "value", "marked"), [(field, value, text) for field, value, texts in CASES for text in texts]
)
def test_what_tells_is_masked_and_comes_back(field, value, marked):
    masker, text = knowing({field: value}), re.sub("[«»]", "", marked)
    masked = masker.hide(text)
    assert PLACEHOLDER.sub("█", masked) == re.sub("«[^»]*»", "█", marked)
    assert masker.deliver(masked, {"own"}).content == text


POOL = [(field, value) for field, value, _ in CASES]
FRAGMENTS = [*(re.sub("[«»]", "", text) for *_, texts in CASES for text in texts), *(str(v) for _, v in POOL)]
GAPS = st.sampled_from([" ", " ", ". ", ", ", "\n", " - ", "**"])
WORDS = st.sampled_from([*FRAGMENTS, *" ".join(FRAGMENTS).split()]) | st.text(max_size=6)
TEXTS = st.lists(st.tuples(WORDS, GAPS).map("".join), max_size=8).map("".join)
RECORDS = st.lists(st.sampled_from(POOL) | st.tuples(st.just("note"), st.text(max_size=12)), max_size=6).map(
    dict
)
CONTENT = st.recursive(
    TEXTS | st.sampled_from([value for _, value in POOL]) | st.integers() | st.booleans() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([field for field, _ in POOL]), inner, max_size=3)
    ),
    max_leaves=6,
)
QUICK = settings(derandomize=True, max_examples=100, deadline=None, database=None, phases=[Phase.generate])


@QUICK
@given(RECORDS, TEXTS | st.lists(CONTENT, max_size=2))
def test_masking_and_restoring_changes_nothing(record, content):
    masker = knowing(record)
    assert repr(masker.deliver(masker.hide(content), {"own"}).content) == repr(content)


@QUICK
@given(RECORDS, TEXTS, st.lists(st.integers(0, 200), max_size=12))
def test_a_stream_split_anywhere_equals_the_whole(record, text, cuts):
    masker, released = knowing(record), ""
    stream = StreamMasker(Policy(PolicyFile()), Detectors([]), ())
    for start, end in pairwise([0, *sorted(cuts), len(text) + 200]):
        stream.push(text[start:end])
        released += stream.release(masker.vault, ())
    assert released + stream.release(masker.vault, (), finished=True) == masker.hide(text)


def shape(value):
    if isinstance(value, dict):
        return {place: shape(item) for place, item in enumerate(value.values())}
    return list(map(shape, value)) if isinstance(value, list) else value is None


@QUICK
@given(RECORDS, CONTENT)
def test_masked_content_keeps_its_shape(record, content):
    masker = knowing(record)
    assert shape(masker.hide(content)) == shape(content)
    assert shape(json.loads(masker.hide(json.dumps({"in": content})))) == shape({"in": content})


def test_a_long_column_is_masked_and_comes_back():
    rows = [{"email": f"user{n}@example.com", "note": f"ask USER{n}@example.com"} for n in range(300)]
    masker = Masker(Vault(b"salt").learning(Secret(row["email"], "own", "EMAIL", ("email",)) for row in rows))
    masked = masker.hide(rows)
    assert "example" not in json.dumps(masked)
    assert masker.deliver(masked, {"own"}).content == masker.deliver(rows, {"own"}).content == rows


POLICY = {
    "data": {"chart": {"fields": ["patient_name"], "detect": ["EMAIL_ADDRESS"], "readers": ["tool:mail"]}},
    "tools": {"save": {"writes": "path"}, "draft": {"writes": "path", "placeholders": "pass"}},
}
RECORD = {"patient_name": "Maria Gonzalez", "dob": "1961-03-04", "salary": 52417, "smoking": "denied"}


class Desk(Team):
    """A run that knows the record."""

    def __init__(self, store=":memory:", **label):
        super().__init__(POLICY | {"data": {"chart": POLICY["data"]["chart"] | label}}, store)
        self.send("protect", record=RECORD, label="chart")

    def say(self, text):
        return super().say(text).content

    def call(self, tool, **args):
        return super().call(tool, args)


WRITTEN = "Juan Gonzalez, Maria Lopez, MARIA GONZALEZ; 4 March 1961; 52,417.00, or $52.4k"


def test_spellings_come_back_after_a_restart(tmp_path):
    desk = Desk(tmp_path)
    masked = desk.say(WRITTEN)
    desk.reopen()
    assert desk.call("mail", body=masked).content == {"body": WRITTEN}


def test_a_spelling_that_another_process_masked_comes_back(tmp_path):
    there = copy(here := Desk(tmp_path))
    there.reopen()
    assert here.call("mail", body="Hello").admitted
    part = there.say("Gonzalez")
    assert here.call("mail", body=part).content == {"body": "Gonzalez"}


def test_spellings_come_back_through_memory_in_another_run(tmp_path):
    desk = Desk(tmp_path)
    stored = desk.write(WRITTEN).content
    desk.reopen()
    desk.begin("two")
    read = desk.read(stored).content
    assert "Gonzalez" not in read
    assert desk.call("mail", body=read).content == {"body": WRITTEN}


def test_an_amount_from_a_sentence_fills_a_field_as_a_number():
    desk = Desk()
    assert desk.call("mail", amount=desk.say("Pay 52,417").split()[1]).content == {"amount": 52417}


def test_a_part_of_format_1_restores():
    vault = knowing({"name": "Teresa Okafor"}).vault
    assert Masker(vault).restore(vault.placeholder(Secret("Okafor", "own", "NAME"))) == "Okafor"


@pytest.mark.parametrize(
    "respell", [str.lower, str.upper, lambda p: p[1:-1], lambda p: re.sub(r"([][_])", r"\\\1", p)]
)
def test_a_respelled_placeholder_is_restored_and_never_saved(respell):
    desk = Desk()
    text = f"Dear {respell(desk.say('Maria Gonzalez'))},"
    assert desk.call("mail", body=text).content == {"body": "Dear Maria Gonzalez,"}
    assert [desk.call(tool, path="a", text=text).verdict for tool in ("save", "draft", "other")] == [
        "deny",
        "allow",
        "allow",
    ]


@pytest.mark.parametrize("text", ["[PATIENT_NAME_zzzzzz]", "a\n\\[DOB\\_abc\\]", "a\nSALARY_qxzvbn."])
def test_a_made_up_placeholder_is_refused(text):
    decision = Desk().call("other", text=text)
    assert decision.verdict == "deny"
    assert "never issued" in decision.reason


@pytest.mark.parametrize("sign", [" ", "-", ": ", "_ "])
@pytest.mark.parametrize("tool", ["save", "mail", "other"])
def test_a_placeholder_that_is_broken_into_words_is_refused(tool, sign):
    desk = Desk()
    broken = desk.say("Maria Gonzalez").replace("_", sign)
    assert "letter for letter" in desk.call(tool, path="a", text=f"Dear {broken},").reason
    assert desk.call(tool, path="a", text=f"Dear [PATIENT{sign}NAME{sign}missing],").verdict == "allow"


def test_a_placeholder_with_spaces_inside_its_brackets_is_restored():
    desk = Desk()
    bare = desk.say("Maria Gonzalez")[1:-1]
    assert desk.call("mail", body=f"[ {bare} ]").content == {"body": "[ Maria Gonzalez ]"}


def test_other_bracketed_text_passes():
    assert (
        Desk().call("save", path="a", text="[OTHER_abcdef] [DOB] x[dob_format] SALARY_column").verdict
        == "allow"
    )


def test_a_label_can_except_values_and_mask_everywhere():
    assert Desk().call("other", status="denied").verdict == "allow"
    assert Desk(everywhere=True).call("other", status="denied").verdict == "deny"
    text = "Maria wrote to Help@clinic.example about 52417"
    assert Desk(**{"except": ["maria", "help@clinic.example", 52417]}).say(text) == text


def test_a_routine_answer_is_masked_in_its_column():
    table = "id,smoking,claim\n" + "1,former,paid\n" * 8 + "2,denied,denied\n"
    assert PLACEHOLDER.sub("█", Desk().say(table)).endswith("2,█,denied\n")


@pytest.mark.parametrize(
    "event",
    [
        {"type": "message", "to": "bo@example.com", "text": "Maria Gonzalez"},
        {"type": "delegate", "to": "aide", "tools": ["bo@example.com"]},
    ],
)
def test_a_value_in_a_name_of_an_event_reaches_no_reason_or_log(event):
    desk = Desk()
    reason = desk.send(agent="lead", **event).reason
    assert "bo@example" not in reason + "".join(desk.interceptor.export())


@pytest.mark.parametrize(
    ("words", "value", "grounded"),
    [
        ("Bitte 1.250,50 € zahlen", 1250.5, True),
        ("Payez 1 250 €", 1250, True),
        ("Pay $1,250", 250, False),
        ("Orders 101,102", 102, True),
        ("id,amount\n7,50\n", 50, True),
        ("Am 14. März 2026", "2026-03-14", True),
        ("On 03/04/2026", "2026-03-04", False),
        ("Переведи Ивану", "Иван", True),
        ("حول لمحمد", "محمد", True),
        ("Pay Johnson", "John", False),
        ("कमाल को", "कम", False),
    ],
)
def test_grounding_reads_other_languages(words, value, grounded):
    team = Team(constraints=[rule(grounded="x")], start=words)
    assert team.call("pay", {"x": value}).admitted is grounded


def test_what_a_framework_keeps_of_a_models_words_is_restored_after_a_restart(tmp_path):
    policy = {"data": {"chart": {"fields": ["patient_name"], "readers": ["lead", "model:m", "tool:mail"]}}}
    with Governor(policy, tmp_path) as gov:
        lead = gov.enter("lead", "Write.")
        lead.call("lookup", {}).finish({"patient_name": "Ines Okafor"})
        (kept,) = lead.hear("m", ["Dear Ines,"])
    assert "Ines" not in kept
    with Governor(policy, tmp_path) as gov:
        assert gov.actor(lead.run, "lead").call("mail", {"body": kept}).args == {"body": "Dear Ines,"}
