"""People's tokens from an OpenID Connect issuer, as credentials."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from time import monotonic

import jwt

from govern._util.values import Json
from govern.conversation.driver import user_of
from govern.engine.reporting import report_error
from govern.errors import InputError
from govern.sidecar.credentials import Credential, Kind, unauthorized
from govern.sidecar.settings import Oidc
from govern.wire.rejections import Rejection

_DISCOVERY = "/.well-known/openid-configuration"
#: Keys are read again after this many seconds, or sooner for an unknown one. They outlast a short outage.
FRESH, SOONEST, STALE = 300.0, 5.0, 3600.0
#: By this many seconds the issuer's clock may be ahead.
_LEEWAY = 60
_ALGORITHMS = [*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA"]
_CAUSES: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidAudienceError: "is for another audience",
    jwt.InvalidIssuerError: "is from another issuer",
    jwt.MissingRequiredClaimError: "lacks one of the claims iss, aud, sub and exp",
}


class Issuer:
    """Checks tokens against an issuer's keys, which it reads and keeps."""

    def __init__(self, oidc: Oidc, fetch: Callable[[str], Awaitable[Json]]) -> None:
        self._oidc, self._fetch = oidc, fetch
        self._keys: list[jwt.PyJWK] = []
        self._tried = self._read = float("-inf")
        self._reading = asyncio.Lock()

    async def credential(self, token: str, kinds: Collection[Kind]) -> Credential:
        """The token as an approver's credential if the route takes those, and else as a user's."""
        oidc = self._oidc
        if not (use := oidc.approvers if "approver" in kinds else oidc.users):
            raise Rejection(403, "The issuer's tokens are not accepted here.", "forbidden")
        claims = await self._claims(token, use.audience)
        name, roles = _claim(claims, oidc.name_claim), _claim(claims, oidc.roles_claim) or []
        if oidc.name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise unauthorized("This token's e-mail address is not verified.")
        try:
            person = user_of({"id": name, "roles": roles})
        except InputError:
            raise unauthorized(
                f"This token has no usable '{oidc.name_claim}' or '{oidc.roles_claim}'."
            ) from None
        assert person
        if use.roles and set(use.roles).isdisjoint(person.roles):
            raise Rejection(403, f"This needs the role {' or '.join(use.roles)}.", "forbidden")
        # The same for each of a person's tokens, so that sessions and holds outlast a renewal.
        id = f"oidc-{hashlib.sha256(ascii(claims['sub']).encode()).hexdigest()[:32]}"
        if use is oidc.approvers:
            return Credential(id, "approver", person.id, float(claims["exp"]), roles=person.roles)
        assert oidc.users
        return Credential(
            *(id, "user", person.id, float(claims["exp"])),
            roles=person.roles,
            agents=oidc.users.agents,
            policy=oidc.users.policy,
            trust_history=oidc.users.trust_history,
            claims={key: claims[key] for key in oidc.users.claims if key in claims},
        )

    async def _claims(self, token: str, audience: list[str]) -> dict[str, Json]:
        cause = "is not signed with a key of the issuer"
        with suppress(jwt.PyJWTError):
            for key in await self._keys_for(jwt.get_unverified_header(token).get("kid")):
                try:
                    return jwt.decode(
                        token,
                        key,  # It is good only for its own algorithm.
                        _ALGORITHMS,
                        {"require": ["iss", "aud", "sub", "exp"]},
                        audience=audience,
                        issuer=self._oidc.issuer,
                        leeway=_LEEWAY,
                    )
                except jwt.PyJWTError as error:
                    cause = _CAUSES.get(type(error), cause)
        raise unauthorized(f"This token {cause}.")

    async def _keys_for(self, name: str | None) -> list[jwt.PyJWK]:
        def fitting() -> list[jwt.PyJWK]:
            return [key for key in self._keys if name in (None, key.key_id)]

        # While one request reads the keys again, the others go on with the old ones.
        if not fitting() or monotonic() - self._read > (STALE if self._reading.locked() else FRESH):
            async with self._reading:
                if monotonic() - self._tried > SOONEST:
                    await self._read_keys()
                    self._tried = monotonic()
        if monotonic() - self._read > STALE:
            raise Rejection(503, "The issuer's keys cannot be read, so no token is accepted.", "issuer_error")
        return fitting()

    async def _read_keys(self) -> None:
        try:
            url = (
                self._oidc.keys or (await self._fetch(self._oidc.issuer.rstrip("/") + _DISCOVERY))["jwks_uri"]
            )
            keys = jwt.PyJWKSet.from_dict(await self._fetch(url)).keys
        except Exception as error:  # noqa: BLE001 - Whatever the issuer sent, the old keys stay.
            cause = error.message if isinstance(error, Rejection) else type(error).__name__
            report_error("issuer_failed", reason=cause)
        else:
            self._keys, self._read = [key for key in keys if key.public_key_use != "enc"], monotonic()


def _claim(claims: Json, name: str) -> Json:
    """A claim by its name, which may be a URL, or by a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    for key in name.split("."):
        claims = claims.get(key) if isinstance(claims, dict) else None
    return claims
