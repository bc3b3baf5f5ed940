"""A server with a file of users."""

import time

from typer.testing import CliRunner

from fartensor._cli import application
from tests.support.forking import ForkedServer


def noticed():
    time.sleep(0.02)  # The server looks at the file at most every 10 ms.


def token_command(*words, status=0):
    result = CliRunner().invoke(application(), ["token", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output.strip()


class Team(ForkedServer):
    """Its own token is that of the admin `root`. Each of `users` gives a user's flags."""

    def __init__(self, folder, *flags, home=None, env=None, **users):
        self.file, self.tokens = folder / "users.json", {}
        for name, options in {"root": ["--admin"], **users}.items():
            self.add(name, *options)
        super().__init__("--users", str(self.file), *flags, token=None, home=home, env=env)
        self.token = self.tokens["root"]

    def add(self, name, *options):
        self.tokens[name] = token_command("add", name, "--users", self.file, *options)

    def revoke(self, name):
        token_command("revoke", name, "--users", self.file)

    def session_of(self, name):
        return self.connect(token=self.tokens[name])

    def request(self, name, method, path, **options):
        headers = {"authorization": f"Bearer {self.tokens[name]}"}
        return self.http.request(method, path, headers=headers, **options)
