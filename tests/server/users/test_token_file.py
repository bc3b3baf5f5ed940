import pytest

from fartensor_protos.errors import AuthError
from fartensor_server.users.token_file import read_token


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("text", ["s3cret", "s3cret\n", "s3cret\r\n", "\n s3cret\t\n\n"], ids=repr)
def test_a_token_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "token").write_bytes(text.encode(encoding))
    assert read_token(tmp_path / "token") == "s3cret"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "printable ASCII"),
        (b"s3cret\nanother", "printable ASCII"),
        (b"s3cret\xff", "printable ASCII"),
        (b"s3cret" * 1000, "longer than 4096 bytes"),
    ],
    ids=["empty", "two lines", "not text", "huge"],
)
def test_what_is_not_a_token_is_refused_and_not_shown(tmp_path, data, reason):
    (tmp_path / "token").write_bytes(data)
    with pytest.raises(AuthError, match=f"cannot read a token from .*{reason}") as raised:
        read_token(tmp_path / "token")
    assert "s3cret" not in str(raised.value)


def test_a_folder_is_refused(tmp_path):
    # Docker mounts one where the host's file is missing.
    with pytest.raises(AuthError, match="cannot read a token from"):
        read_token(tmp_path)
