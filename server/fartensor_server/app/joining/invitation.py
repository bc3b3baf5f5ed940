"""The lines that a user pastes to reach a server."""

import shlex

import orjson

from fartensor_protos import rpc
from fartensor_server.app.joining.notices import Notice

_MOST_OTHER_HOSTS = 6


def invitation(notice: Notice, token: str | None) -> str:
    """Without `token`, the lines take it from FARTENSOR_TOKEN."""
    host, *others = notice.hosts
    s = "s" * notice.encrypted
    url = f"grpc{s}://{rpc.join_address(host, notice.port)}"
    page = f"http{s}://{rpc.join_address(host, notice.http_port)}"
    arguments, curl, notes = [], ["curl"], [f"The status page is {page}"]

    if pins := notice.pins:
        url += rpc.PIN_PATH + pins.url
        # curl checks a pin in spite of --insecure, which only drops the authorities and the name.
        curl += ["--insecure", "--pinnedpubkey", pins.curl]
        notes.append(f"A browser warns of its certificate, whose SHA-256 is {pins.browser}")
        such_as = f", such as {', '.join(others[:_MOST_OTHER_HOSTS])}" * bool(others)
        notes.append(f"Any other name or address of this host works too{such_as}.")
    elif notice.encrypted:
        notes.append("If no public authority signed the certificate, add ca_cert= or --cacert.")
    else:
        curl += ["--noproxy", shlex.quote("*")]

    if token:
        arguments.append(f"token={orjson.dumps(token).decode()}")
        curl += ["-H", shlex.quote(f"Authorization: Bearer {token}")]
    elif notice.users or notice.token_digest:
        curl += ["-H", '"Authorization: Bearer $FARTENSOR_TOKEN"']
        notes.insert(0, _where_the_token_is(notice))
    if not (notice.encrypted or rpc.is_loopback(host)):
        arguments.append("insecure=True")

    python = f"ft.connect({', '.join([orjson.dumps(url).decode(), *arguments])})"
    shell = " ".join([*curl, shlex.quote(f"{page}/v1/status")])
    return "\n".join(
        ["To connect, from Python or a shell:", f"    {python}", f"    {shell}", *notes]
    )


def _where_the_token_is(notice: Notice) -> str:
    if notice.token_file:
        return (
            "`fartensor connect-info` shows these lines with the token, which is in "
            + notice.token_file
        )
    whose = "your own" if notice.users else "the server's"
    return f"Set FARTENSOR_TOKEN to {whose} token, or give it to ft.connect as token=."
