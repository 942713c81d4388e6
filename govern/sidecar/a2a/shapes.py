"""The objects of A2A 1.0. A field that is not listed here is refused, so none passes unjudged."""

import re

from govern._util.values import Json

#: Metadata under this prefix is the sidecar's own, and is never passed on.
OWN = "govern/"

_STATES = "SUBMITTED|WORKING|COMPLETED|FAILED|CANCELED|REJECTED|INPUT_REQUIRED|AUTH_REQUIRED"
#: Text that only steers the protocol, and so has to have a form that holds no content.
FORMS = {
    "role": re.compile("ROLE_(USER|AGENT)"),
    "state": re.compile(f"TASK_STATE_({_STATES})"),
    "time": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)"),
    "bytes": re.compile(r"[\w+/-]*={0,2}", re.A),
}
#: A key is an id that has to arrive unchanged; a label is one that may be masked.
TYPES: dict[str, type] = {
    **dict.fromkeys(("text", "key", "label", *FORMS), str),
    "any": object,
    "metadata": dict,
    "flag": bool,
    "count": int,
}

_ABOUT = {"taskId": "key", "contextId": "key", "metadata": "metadata"}
#: For each object, its fields and their kinds. `!` marks a required one, and `[]` a list.
OBJECTS: dict[str, dict[str, str]] = {
    "part": {"text": "text", "data": "any", "raw": "bytes", "url": "text"}
    | {"metadata": "metadata", "filename": "text", "mediaType": "text"},
    "message": {"messageId": "label!", "role": "role!", "parts": "part[]", **_ABOUT}
    | {"extensions": "text[]", "referenceTaskIds": "key[]"},
    "artifact": {"artifactId": "label!", "name": "text", "description": "text", "parts": "part[]"}
    | {"metadata": "metadata", "extensions": "text[]"},
    "status": {"state": "state!", "message": "message", "timestamp": "time"},
    "task": {"id": "key!", "contextId": "key", "status": "status!", "artifacts": "artifact[]"}
    | {"history": "message[]", "metadata": "metadata"},
    "statusUpdate": {**_ABOUT, "taskId": "key!", "status": "status!"},
    "artifactUpdate": {**_ABOUT, "taskId": "key!", "artifact": "artifact!"}
    | {"append": "flag", "lastChunk": "flag"},
    "error": {"code": "count!", "message": "text", "data": "any"},
    "configuration": {"acceptedOutputModes": "text[]", "historyLength": "count", "returnImmediately": "flag"},
    "SendMessage": {"message": "message!", "configuration": "configuration", "metadata": "metadata"},
    "GetTask": {"id": "key!", "historyLength": "count"},
    "CancelTask": {"id": "key!", "metadata": "metadata"},
}
OBJECTS["SendStreamingMessage"] = OBJECTS["SendMessage"]


class Malformed(Exception):
    """Says what is wrong in the protocol's words, never in the sender's."""


class Attachment(Exception):
    """A part that cannot be read, where none may pass."""


def checked(value: Json, kind: str, *, attachments: bool) -> Json:
    """A copy that is known to be of some kind, without the sidecar's own metadata."""
    if (kind := kind.removesuffix("!")).endswith("[]"):
        if not isinstance(value, list):
            raise Malformed(f"a list of {kind[:-2]} values was expected")
        return [checked(item, kind[:-2], attachments=attachments) for item in value]
    if kind not in OBJECTS:
        is_typed = isinstance(value, TYPES[kind])
        if not is_typed or (kind in FORMS and not FORMS[kind].fullmatch(value)):
            raise Malformed(f"a field is no valid {kind}")
        if kind == "metadata":
            return {key: item for key, item in value.items() if not key.startswith(OWN)}
        return value
    fields = OBJECTS[kind]
    if not isinstance(value, dict) or not value.keys() <= fields.keys():
        raise Malformed(f"'{kind}' is an object with no other fields than {', '.join(fields)}")
    copy = {
        name: checked(item, fields[name], attachments=attachments)
        for name, item in value.items()
        if fields[name] == "any" or not (item is None or (item == "" and fields[name] == "key"))
    }
    for name in fields:
        if fields[name].endswith("!") and not copy.get(name):
            raise Malformed(f"'{kind}' needs '{name}'")
    if kind == "part":
        if len(copy.keys() & {"text", "data", "raw", "url"}) != 1:
            raise Malformed("a part has exactly one of text, data, raw and url")
        if not attachments and copy.keys() & {"raw", "url"}:
            raise Attachment
    return copy
