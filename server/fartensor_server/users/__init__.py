"""Who may call, and what each may have."""

from fartensor_server.users.registry import OWNER, Credential, Users

__all__ = ["OWNER", "Credential", "Users"]
