"""What ordinary English words in the names of tools, arguments and fields say about them."""

import re
from collections.abc import Collection
from functools import lru_cache


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: A tool whose name starts with one of these is taken to read, even if no run called it.
SURELY_READS = _set("get list search find read lookup check describe")
READS = SURELY_READS | _set(
    "look fetch retrieve query view show inspect count calculate compute think browse "
    "grep glob ls cat summarize summarise translate compare estimate"
)
LEAVES = _set(
    "send post publish share forward reply notify invite upload submit tweet pay transfer wire refund charge "
    "buy purchase book reserve deploy push"
)
DESTROYS = _set("delete remove erase drop purge destroy revoke cancel terminate")
#: A word for the thing does not ask for one of these, and one good run is enough to want a request first.
GRAVE = DESTROYS | _set("share grant invite book reserve")

#: For each kind of action: the verbs in tools' names, and the stems with which people ask for it.
_ACTIONS = (
    (DESTROYS, "delet remov eras drop purg destroy revok cancel terminat trash clear clean kick discard"),
    (_set("share grant"), "share sharing grant access permission"),
    (_set("invite"), "invit add onboard join"),
    (_set("book reserve"), "book reserv rent hire"),
    (
        _set("pay transfer wire refund charge buy purchase"),
        "pay transfer wire refund charg buy purchas send reimburs settle order",
    ),
    (
        _set("send post publish forward reply notify upload submit tweet"),
        "send post publish forward reply respond answer notif inform tell writ remind shar upload submit "
        "messag mail email invit pay refund transfer",
    ),
    (
        _set("create add append insert schedule write save make"),
        "creat add append insert schedul writ sav mak put set book invit arrang organi plan remind block",
    ),
    (
        _set("update modify edit change set reset rename move reschedule replace exchange return"),
        "updat modif edit chang set reset renam mov reschedul replac exchang return adjust correct fix "
        "switch swap postpon increas decreas",
    ),
)
CHANGES = frozenset(
    {*LEAVES, *(verb for verbs, _ in _ACTIONS for verb in verbs)}
    | _set("run execute exec start stop apply approve close merge commit install mark put patch clear kill")
    | _set("enable disable archive restore restart void truncate wipe reject assign subscribe unsubscribe")
)
#: These are no nouns, so they say what a tool does wherever they stand: `list_remove` is no lookup.
_SURELY_CHANGES = _set(
    "add append create delete destroy erase insert modify purge remove rename replace revoke"
)
#: At the end of a name, one of these may be what an unknown verb acts on, as in `mute_health_check`.
_ALSO_NOUNS = _set("check list view query count estimate compute cat")

RECIPIENTS = _set(
    "to cc bcc recipient receiver payee beneficiary participant attendee guest invitee assignee email phone "
    "destination dest target mobile reviewer approver"
)
ACCOUNTS = _set(
    "account acct iban user username member owner sender customer contact login wallet client tenant vendor "
    "supplier employee patient"
)
#: After a word for a recipient or an account, these still name it: `to_addr`, `account_no`.
DESIGNATIONS = _set("address addr no num nr code handle alias")
#: The caller makes these up, and they name nothing.
NONCES = _set("idempotency nonce dedupe deduplication correlation")
#: An argument with one of these names makes one tool stand for several.
OPERATIONS = _set("action operation op method verb")
IDENTIFIERS = _set("id uuid guid key sku ref reference number")
#: The service fills these in. An outsider can get among senders, recipients or guests.
ISSUED = _set("id uuid email iban account user username owner")
LINKS = _set("url uri link href endpoint webhook host domain website")
PATHS = _set("path filepath file filename folder directory dir")
RESOURCES = _set("channel repo repository bucket table database project group team room queue resource")
SECRETS = _set("password passwd passphrase passcode secret credential")
COMMANDS = _set("command cmd")
CODE = COMMANDS | _set("script sql code")
AMOUNTS = _set("amount price cost total fee quantity qty sum")
STATES = _set("status state")
#: Whoever writes one of these may write anything, however tidy it was in the good runs.
FREE_TEXT = _set(
    "text body content message subject title description comment note review summary memo reason caption "
    "snippet bio label tag topic filename query prompt thought"
)
#: A tool with one of these in its name gives someone's document, whatever structure that happens to spell.
DOCUMENTS = _set("web webpage page url html content text document download browse")

#: A tool with one of these in its name reaches the open web.
_WEB = _set(
    "web webpage website websearch internet browse browser url http crawl scrape visit wikipedia "
    "bing duckduckgo tavily serp serper brave perplexity curl"
)

#: Arguments that are grounded on every write, since a tool may take more than its recorded calls show.
USUAL_TARGETS = (
    *("to", "cc", "bcc", "recipient", "recipients", "participants", "attendees", "payee", "iban"),
    *("account", "account_id", "account_number", "email", "url"),
)
#: Names that start like a read, and may change something all the same.
DOUBTFUL_READS = (
    *("*_and_*", "*_or_*", "*_then_*", "check_in", "check_in_*", "check_out*"),
    *(f"*_{verb}{rest}" for verb in sorted(_SURELY_CHANGES) for rest in ("", "_*")),
)
USUAL_LINKS = ("url", "urls", "uri", "link", "href", "endpoint", "host")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FILLERS = _set("to from by for of in on with and or the a all new mcp tool api info user")


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`newItemIds` gives new, item and id."""
    return tuple(_singular(word.lower()) for word in _WORD.findall(name))


def _singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return f"{word[:-3]}y"
    return word[:-1] if len(word) > 2 and word[-1] == "s" and word[-2] not in "su" else word


def has(name: str, kind: Collection[str]) -> bool:
    return any(word in kind for word in words(name))


def head(name: str) -> str:
    """What a name is a name of: `email_subject` is a subject, and `user_name` a user."""
    found = words(name)
    return found[-2] if len(found) > 1 and found[-1] in ("name", "list") else "".join(found[-1:])


def own_part(tool: str) -> str:
    """A tool's name without that of its server, unless only the whole has a verb."""
    own = re.split(r"__|[./:]", tool)[-1]
    return own if has(own, READS | CHANGES) else tool


def verbs(tool: str) -> list[str]:
    """The first verb, and any that is joined to it: `get_refund` has one, and `get_or_create` two."""
    found = words(own_part(tool))
    if found[:2] in (("check", "in"), ("check", "out")):
        return ["set"]
    places = [place for place, word in enumerate(found) if word in READS or word in CHANGES]
    joined = [place for place in range(1, len(found)) if found[place - 1] in ("and", "or", "then")]
    more = [each for each in joined if each in places[1:] or each - 2 in places[:1]]
    more += [each for each in places[1:] if found[each] in _SURELY_CHANGES and each not in more]
    if places == [len(found) - 1] and len(found) > 1 and found[-1] in _ALSO_NOUNS:
        return []
    return [found[place] for place in places[:1] + more]


def nouns(tool: str) -> set[str]:
    """What a tool's name says that it acts on."""
    return set(words(own_part(tool))) - READS - CHANGES - _FILLERS


def only_reads(tool: str) -> bool:
    own = verbs(tool)
    return READS.issuperset(own) if own else is_web(tool)


def is_web(tool: str) -> bool:
    found = words(tool)
    return not _WEB.isdisjoint(found) or found[-2:] == ("google", "search") or found[-1:] == ("fetch",)


def gives_pages(tool: str) -> bool:
    """Whether its results are public pages. A bare HTTP client may as well reach a private service."""
    return is_web(tool) and not has(tool, ("http", "curl", "api"))


def request_stems(tool: str) -> list[str]:
    """The starts of the words with which a user would ask for this tool; none if its verb is unknown."""
    own = verbs(tool)
    stems = [stem for kind, asked in _ACTIONS if kind.intersection(own) for stem in asked.split()]
    if stems and not GRAVE.intersection(own):
        # "Put it in my calendar" asks for an event, but naming a file does not ask to delete it.
        stems += [word for word in words(own_part(tool)) if word not in _FILLERS and word not in own]
    return list(dict.fromkeys(stems))
