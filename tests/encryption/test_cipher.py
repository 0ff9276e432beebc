import subprocess
import sys
from base64 import b64decode, b64encode, urlsafe_b64encode
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from stepwire.codec import encode
from stepwire_server.errors import StartupError
from stepwire_server.storage import tables
from stepwire_server.storage.cipher import Cipher, Undecryptable
from stepwire_server.storage.encryption import Private
from stepwire_server.storage.packing import pack
from tests.encryption.support import NEW, OLD

COLUMN = b"runs.input"


def test_the_first_key_encrypts_and_all_decrypt():
    stored = Cipher([OLD, NEW]).encrypt(b"hello", COLUMN)
    assert Cipher([OLD]).decrypt(stored, COLUMN) == b"hello"
    assert Cipher([NEW, OLD]).decrypt(stored, COLUMN) == b"hello"
    with pytest.raises(Undecryptable, match=r"runs\.input"):
        Cipher([NEW]).decrypt(stored, COLUMN)


def test_a_value_that_was_stored_once_still_decrypts():
    stored = bytes.fromhex(
        "00d6b2338dd8a4e6e57ad734b606aab51c4240e943da6282e1d2403e94c70c8222a2d7bf64c0d8"
    )
    assert Cipher([b64encode(bytes(range(32))).decode()]).decrypt(stored, COLUMN) == b"hello"


def test_equal_values_are_stored_differently():
    cipher = Cipher([NEW])
    assert len({cipher.encrypt(b"", COLUMN) for _ in range(1000)}) == 1000


def test_a_changed_or_moved_value_is_refused():
    cipher = Cipher([NEW])
    stored = cipher.encrypt(b"hello", COLUMN)
    with pytest.raises(Undecryptable):
        cipher.decrypt(stored, b"runs.output")
    for at in range(1, len(stored)):
        with pytest.raises(Undecryptable):
            cipher.decrypt(stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :], COLUMN)


@pytest.mark.parametrize(
    "plain",
    [
        encode(0),
        encode({"at": datetime.now(UTC), "zeros": bytes(99)}),
        pack(bytes(99)),
        pack(bytes(999)),
        Cipher([NEW]).prefix.ljust(16, b"\0"),  # A fingerprint can be any 16 bytes.
    ],
    ids=["zero", "framed", "packed", "compressed", "fingerprint"],
)
def test_no_plain_value_is_taken_for_an_encrypted_one(plain):
    assert Cipher([NEW]).decrypt(plain, COLUMN) == plain


@pytest.mark.parametrize(
    "weak",
    [
        "correct horse battery staple",
        "ThisPassphraseHasExactlyFortyThreeLettersOk",
        b64encode(bytes(32)).decode(),
        b64encode(b"the quick brown fox jumps over!\n").decode(),
        b64encode(bytes(range(200, 216))).decode(),
    ],
)
def test_a_weak_key_is_refused_and_not_shown(weak):
    with pytest.raises(StartupError, match=r"number 2 .* `openssl rand -base64 32`") as refusal:
        Cipher([NEW, weak])
    assert weak not in str(refusal.value)


def test_either_alphabet_of_base64_gives_the_same_key():
    key = b64encode(bytes(range(224, 256))).decode()
    assert Cipher([urlsafe_b64encode(b64decode(key)).decode()]).key_ids == Cipher([key]).key_ids


def test_every_column_of_bytes_is_private_under_its_own_name():
    for table in tables.metadata.sorted_tables:
        for column in table.c:
            assert not isinstance(column.type, sa.LargeBinary), column
            if isinstance(column.type, Private):
                assert f"stepwire_{column.type.column.decode()}" == str(column)


def test_without_a_key_the_library_is_not_imported(tmp_path):
    program = (
        "import sys, stepwire_server.app, stepwire_server as server;"
        "server.SqlSaver('sqlite:///saver.db').close();"
        "assert 'cryptography' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
