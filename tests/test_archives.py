"""An archive gives all its files, or an error."""

import gzip
import io
import tarfile
import zipfile
from pathlib import Path

import pytest

from builder.data.sources.archives import unpacked
from builder.errors import InputError

pytestmark = [pytest.mark.quick, pytest.mark.filterwarnings("ignore:Duplicate name")]

FILES = [("cat/1.png", b"one"), ("dog/2.png", b"two"), ("hen/3.png", b"three")]
MEMBER_BYTES = 1024  # a header and a block


def tar_of(members):
    """A member without content is a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(content or b"")
            if content is None:
                entry.type, entry.linkname = tarfile.SYMTYPE, "elsewhere"
            archive.addfile(entry, io.BytesIO(content or b""))
    return packed.getvalue()


def zip_of(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o120777 if content is None else 0o644) << 16
            archive.writestr(entry, content or b"")
    return packed.getvalue()


def files_in(name, content):
    Path(name).write_bytes(content)
    folder = unpacked(Path(name).absolute())
    return sorted((str(path.relative_to(folder)), path.read_bytes()) for path in folder.rglob("*") if not path.is_dir())


either_kind = pytest.mark.parametrize(("name", "pack"), [("a.tar", tar_of), ("a.zip", zip_of)])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_tar_that_is_cut_anywhere_is_refused(pack):
    whole, end = tar_of(FILES), len(FILES) * MEMBER_BYTES
    for size in range(0, end + 512, 128):
        with pytest.raises(InputError, match="cannot be unpacked"):
            files_in(f"{size}.tar", pack(whole[:size]))
    assert files_in("whole.tar", pack(whole[: end + 512])) == FILES


@pytest.mark.parametrize(("header", "cause"), [(b"x" * 512, "cut short or damaged"), (bytes(512), "goes on past")])
def test_a_tar_is_not_ended_by_a_bad_header(header, cause):
    whole = tar_of(FILES)
    with pytest.raises(InputError, match=cause):
        files_in("a.tar", whole[:MEMBER_BYTES] + header + whole[MEMBER_BYTES + 512 :])


def test_joined_tars_are_not_read_as_the_first():
    with pytest.raises(InputError, match="joined archives"):
        files_in("a.tar", tar_of(FILES[:2]) + tar_of(FILES[2:]))


@either_kind
@pytest.mark.parametrize("again", ["cat/1.png", "./cat/1.png", "cat\\1.png"])
def test_a_repeated_name_is_refused_unless_nothing_is_lost(name, pack, again):
    assert files_in(f"same-{name}", pack([*FILES, (again, b"one")])) == FILES
    with pytest.raises(InputError, match=r"1\.png' is the name of several files"):
        files_in(name, pack([*FILES, (again, b"uno")]))


@either_kind
def test_a_hidden_link_is_passed_over_and_no_other(name, pack):
    hidden = [(".venv/bin/python", None), ("cat/.latest", None), ("__MACOSX/cat", None)]
    assert files_in(f"hidden-{name}", pack([*hidden, *FILES])) == FILES
    with pytest.raises(InputError, match="'\\./fox' is a link"):
        files_in(name, pack([*FILES, ("./fox", None)]))


def test_backslashes_part_folders_and_lead_nowhere_else():
    members = [("cat\\", b""), *[(name.replace("/", "\\"), content) for name, content in FILES], ("dog\\", b"")]
    assert files_in("a.zip", zip_of(members)) == FILES
    with pytest.raises(InputError, match="outside its folder"):
        files_in("b.zip", zip_of([("cat\\..\\..\\1.png", b"one")]))


@either_kind
@pytest.mark.parametrize("order", [1, -1])
def test_a_name_of_both_a_file_and_a_folder_is_named(name, pack, order):
    with pytest.raises(InputError, match="both a file's and a folder's"):
        files_in(name, pack([("cat", b"x"), *FILES][::order]))
