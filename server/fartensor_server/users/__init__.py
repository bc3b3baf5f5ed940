"""Who may call, and what each may have."""

from fartensor_server.users.registry import OWNER, Credential, Users
from fartensor_server.users.users_file import User

__all__ = ["OWNER", "Credential", "User", "Users"]
