"""Who is calling."""

import hmac

from fartensor_protos.errors import AuthError

OWNER = "owner"
"""The one user of a server that has a single token, or none."""


class Authenticator:
    """Checks bearer tokens for both doors. With no token, it lets everyone in."""

    def __init__(self, token: str | None) -> None:
        self._token = token.encode() if token else None

    @property
    def open_to_all(self) -> bool:
        return self._token is None

    def user(self, authorization: str | None) -> str:
        """The user that the value of an Authorization header stands for."""
        if self._token is None:
            return OWNER
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise AuthError("the server needs a token, and none was given")
        if not hmac.compare_digest(token.strip().encode(errors="replace"), self._token):
            raise AuthError("the token is wrong")
        return OWNER
