"""`fartensor serve`. It joins the command line through the `fartensor.commands` entry point."""

import logging
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from fartensor_protos import rpc
from fartensor_protos.errors import Error
from fartensor_protos.sizes import parse_size
from fartensor_server.app import logs
from fartensor_server.app.joining.cli import checked_host
from fartensor_server.app.logs import LogFormat
from fartensor_server.app.tls import Tls


def _option(name: str, help: str, *, negatable: bool = False, **more: Any) -> Any:
    """A flag that is also the variable FARTENSOR_<NAME>."""
    flag = f"--{name}/--no-{name}" if negatable else f"--{name}"
    variable = "FARTENSOR_" + name.upper().replace("-", "_")
    return typer.Option(flag, envvar=variable, help=help, **more)


def _names(given: list[str] | None) -> list[str]:
    """The values of a flag that may be repeated, or hold several with commas between."""
    return " ".join(given or ()).replace(",", " ").lower().split()


def _root_path(path: str) -> str:
    path = path.rstrip("/")
    if not re.fullmatch(r"(/(?!\.\.?(/|$))[\w.~-]+)*", path, re.ASCII):
        raise typer.BadParameter(f"{path!r} is not a path such as /fartensor")
    return path


def _origins(given: list[str] | None) -> list[str]:
    """As a browser writes them, since they are compared as text."""
    origins = []
    for origin in _names(given):
        parts = re.fullmatch(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+])(?::([0-9]+))?/?", origin)
        if not (parts or origin == "*"):
            raise typer.BadParameter(f"{origin!r} is not an origin such as https://app.example")
        is_usual = parts and (parts[1], parts[3]) in (("http", "80"), ("https", "443"))
        origins.append(origin.rpartition(":")[0] if is_usual else origin.rstrip("/"))
    return origins


def _overrides(context: typer.Context, *names: str) -> bool:
    """Whether any of these options is on the command line."""
    sources = map(context.get_parameter_source, names)
    return any(source and source.name == "COMMANDLINE" for source in sources)


def serve(
    context: typer.Context,
    host: Annotated[str, _option("host", "The address to listen on.")] = "127.0.0.1",
    public_host: Annotated[
        str | None,
        _option("public-host", "The name to show in the lines to paste.", callback=checked_host),
    ] = None,
    port: Annotated[
        int, _option("port", "The gRPC port; 0 picks a free one.", min=0, max=65535)
    ] = rpc.DEFAULT_PORT,
    http_port: Annotated[
        int, _option("http-port", "The HTTP port; 0 picks a free one.", min=0, max=65535)
    ] = 7461,
    token: Annotated[
        str | None, _option("token", "What clients must present. Default: one is made and kept.")
    ] = None,
    token_file: Annotated[
        Path | None, _option("token-file", "A file that holds the token, such as a secret.")
    ] = None,
    users: Annotated[
        Path | None, _option("users", "A file of users, as `fartensor token add` makes it.")
    ] = None,
    no_auth: Annotated[bool, _option("no-auth", "Ask for no token. Loopback only.")] = False,
    memory: Annotated[
        str | None, _option("memory", "The limit per device, such as 8GiB. Default: 80% of it.")
    ] = None,
    lease: Annotated[
        float, _option("lease", "Seconds for which a vanished client keeps its tensors.")
    ] = 600,
    data_dir: Annotated[
        Path | None, _option("data-dir", "Where the store is kept. Default: your data directory.")
    ] = None,
    no_persist: Annotated[bool, _option("no-persist", "Keep the store in memory only.")] = False,
    mount: Annotated[
        list[str] | None,
        _option("mount", "Offer a folder or a URL, read-only: NAME=PLACE or NAME:USER,USER=PLACE."),
    ] = None,
    tls_cert: Annotated[
        Path | None,
        _option("tls-cert", "A PEM chain. Beyond loopback, the default is to make one."),
    ] = None,
    tls_key: Annotated[Path | None, _option("tls-key", "Its PEM private key.")] = None,
    plaintext: Annotated[
        bool, _option("plaintext", "Do not encrypt: for a port behind a TLS proxy, or on loopback.")
    ] = False,
    root_path: Annotated[
        str, _option("root-path", "The prefix that a proxy strips from paths.", callback=_root_path)
    ] = "",
    cors_origin: Annotated[
        list[str] | None,
        _option("cors-origin", "Let pages from here, such as https://app.example, call the API."),
    ] = None,
    access_log: Annotated[bool, _option("access-log", "Log who asks for what.")] = False,
    log_format: Annotated[LogFormat, _option("log-format", "How to log.")] = LogFormat.text,
    threads: Annotated[
        int | None, _option("threads", "CPU threads for one op. Default: every core.", min=1)
    ] = None,
    fusion: Annotated[
        bool, _option("fusion", "Run chains of elementwise ops in one pass.", negatable=True)
    ] = True,
    jit: Annotated[
        bool, _option("jit", "Compile hot fused programs for the CPU.", negatable=True)
    ] = True,
    require: Annotated[
        list[str] | None,
        _option("require", "Exit unless this backend, such as cuda, has a device."),
    ] = None,
    backends: Annotated[
        list[str] | None,
        _option("backends", "Use only these, such as cpu. Default: all installed."),
    ] = None,
    dask: Annotated[
        str | None,
        _option("dask", "Add the cluster device: a Dask scheduler's address, local or local:N."),
    ] = None,
    dask_chunk: Annotated[
        str | None, _option("dask-chunk", "The largest chunk on the cluster. Default: 128MiB.")
    ] = None,
    embedded: Annotated[bool, typer.Option("--embedded", hidden=True)] = False,
) -> None:
    """Run a server, until SIGTERM or Ctrl-C."""
    # The variable may be there for the client commands, or from before the switch to --users.
    if _overrides(context, "users", "token_file") and not _overrides(context, "token"):
        token = None
    if no_auth + (token is not None) + (token_file is not None) + (users is not None) > 1:
        raise typer.BadParameter(
            "give only one of --token, --token-file, --users and --no-auth, "
            "as a flag or as a variable such as FARTENSOR_TOKEN"
        )
    if (tls_cert is None) != (tls_key is None):
        raise typer.BadParameter("give both --tls-cert and --tls-key, or neither")
    if plaintext and tls_cert:
        raise typer.BadParameter(
            "give only one of --plaintext and --tls-cert, as a flag or as a variable"
        )
    if no_persist and _overrides(context, "data_dir"):
        if _overrides(context, "no_persist"):
            raise typer.BadParameter("give only one of --data-dir and --no-persist")
        no_persist = False
    if no_auth and not rpc.is_loopback(host):
        raise typer.BadParameter(f"--no-auth needs a loopback --host, and {host!r} is not one")
    origins = _origins(cors_origin)
    if no_auth and "*" in origins:
        raise typer.BadParameter("--no-auth with --cors-origin '*' would let in every web page")
    if not lease > 0:
        raise typer.BadParameter("--lease must be more than 0")
    # Slow, and `--help` does not need them.
    from fartensor_server.store.mounts import Mounts
    from fartensor_server.users.registry import Users

    try:
        mounts = Mounts(mount or ())
        limit = None if memory is None else parse_size(memory)
        chunk = None if dask_chunk is None else parse_size(dask_chunk)
        token = None if token is None else rpc.clean_token(token)
        is_chosen = token or token_file or users or no_auth
        callers = Users(token, users, token_file) if is_chosen else None
    except Error as error:
        raise typer.BadParameter(str(error)) from None
    if limit == 0:
        raise typer.BadParameter("--memory must be more than 0")
    if chunk is not None and not (chunk and dask):
        raise typer.BadParameter("--dask-chunk needs --dask, and must be more than 0")

    logs.configure(log_format, logging.WARNING if embedded else logging.INFO, access=access_log)
    # Slow, and `--help` does not need them.
    from fartensor_backends.interface import Options
    from fartensor_server.app.joining.entrance import Access
    from fartensor_server.app.serve import Settings, run

    tls = Tls(tls_cert, tls_key) if tls_cert and tls_key else None
    cluster = ["cluster"] if dask else []
    settings = Settings(
        access=Access(host, public_host, callers, token_file, tls, plaintext),
        port=port,
        http_port=http_port,
        root_path=root_path,
        origins=origins,
        memory=limit,
        lease=lease,
        data_dir=data_dir,
        persist=not no_persist,
        mounts=mounts,
        options=Options(threads=threads, jit=jit, dask=dask or None, dask_chunk=chunk),
        fusion=fusion,
        backends=_names(backends) and _names(backends) + cluster,
        required=_names(require) + cluster,
        log_format=log_format,
        embedded=embedded,
    )
    try:
        run(settings)
    except OSError as error:
        logs.tell(log_format, logging.ERROR, f"fartensor serve: {error}")
        raise typer.Exit(1) from None
