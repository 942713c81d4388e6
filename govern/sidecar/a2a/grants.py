"""The signed grant: `v1.CLAIMS.SIGNATURE`, both in base64url. This is a permanent format."""

import base64
from collections.abc import Collection, Iterable

from pydantic import ValidationError

from govern._util.validation import Model, Name
from govern._util.values import Json, canonical
from govern.conversation.driver import Fields
from govern.engine.queries.runs import Authority
from govern.errors import InputError
from govern.events import new_id
from govern.limits import Limits
from govern.store.keys import Keys, PublicKey
from govern.wire.rejections import Rejection
from govern.wire.shapes import strict_json

EXTENSION = "urn:govern:grant:1"
_VERSION, _PURPOSE = "v1", "a2a grant v1"
_SECONDS_TO_PRESENT = 300


class Claims(Model):
    """What a signed grant says."""

    id: Name
    #: The public key of the store that signed.
    issuer: Name
    #: The public key of the sidecar that may accept it, a slash, and the peer's name.
    audience: str
    present_by: float
    authority: Authority

    def start(self, now: float) -> Fields:
        """The fields of the `start` that gives this authority."""
        held = self.authority
        # Under new ids, because the policy here may have rules of the same names.
        rules = [
            rule.model_dump(by_alias=True, exclude_defaults=True) | {"id": f"grant.{number}.{rule.id}"}
            for number, rule in enumerate(held.constraints, 1)
        ]
        named = held.model_dump(by_alias=True, exclude_defaults=True, include={"tools", "args", "budget"})
        return named | {"constraints": rules, "ttl": None if held.expires is None else held.expires - now}


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _bytes(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)


def name_of(key: PublicKey) -> str:
    return names_of(key)[0]


def names_of(key: PublicKey) -> list[str]:
    """A sidecar still answers to the names that it had before a rotation."""
    return [_encoded(each.public_bytes_raw()) for each in key.all]


def refused(cause: str) -> Rejection:
    return Rejection(403, f"The grant is refused: {cause}.", "invalid_grant")


def issue(keys: Keys, audience: str, authority: Authority, now: float) -> str:
    claims = Claims(
        id=new_id(),
        issuer=name_of(keys.public),
        audience=audience,
        present_by=now + _SECONDS_TO_PRESENT,
        authority=authority,
    )
    data = canonical(claims)
    return f"{_VERSION}.{_encoded(data)}.{_encoded(keys.sign(_PURPOSE, data))}"


def verify(
    token: Json, trusted: Iterable[PublicKey], audiences: Collection[str], now: float, limits: Limits
) -> Claims:
    """Nothing in it is read before its signature is known to be good."""
    try:
        version, *encoded = token.split(".", 2) if isinstance(token, str) else [""]
        data, signature = map(_bytes, encoded if version == _VERSION else ())
    except ValueError:
        raise refused("it is missing, or in no known format") from None
    if not (signer := next(filter(None, (key.signer(_PURPOSE, data, signature) for key in trusted)), None)):
        raise refused("no trusted key signed it as it is")
    try:
        claims = Claims.model_validate(strict_json(data, limits))
    except (InputError, ValidationError):
        raise refused("it holds what this version cannot enforce") from None
    if claims.issuer != _encoded(signer.public_bytes_raw()):
        raise refused("its issuer did not sign it")
    if claims.audience not in audiences:
        raise refused("it is for another sidecar or peer")
    if any(end is not None and now >= end for end in (claims.present_by, claims.authority.expires)):
        raise refused("it has expired")
    return claims
