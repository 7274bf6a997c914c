"""The real `cifar10` builder, on a small made-up archive. Its address is always a server of the test's own."""

import io
import socket
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import checksums

import zoo
from builder.data import load_dataset
from builder.data import tfds as source


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A loopback port that refuses connections until it is told to listen, and never answers."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    builder = tfds.builder_cls("cifar10")
    official = builder._cifar_info.fget(builder)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/cifar-10-binary.tar.gz"
        monkeypatch.setattr(builder, "url_infos", {url: builder.url_infos[official.url]})
        monkeypatch.setattr(builder, "_cifar_info", official._replace(url=url))
        yield listener


def put_archive_in_place(shade):
    """Class k has red 10·k, green `shade` and blue 7."""
    rows = b"".join(
        bytes([k]) + bytes([10 * k]) * 1023 + b"\0" + bytes([shade]) * 1024 + b"\7" * 1024 for k in range(10)
    )
    members = {f"data_batch_{n}.bin": rows.replace(b"\0" + bytes([shade]), bytes([n, shade])) for n in range(1, 6)}
    members |= {"test_batch.bin": rows, "batches.meta.txt": "\n".join("abcdefghij").encode()}
    archive = Path("tfds/downloads/manual/cifar-10-binary.tar.gz")
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:gz") as file:
        for name, content in members.items():
            entry = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            entry.size = len(content)
            file.addfile(entry, io.BytesIO(content))
    return checksums.compute_url_info(archive)


def test_an_archive_put_in_place_is_prepared_and_then_cached(server, monkeypatch):
    builder = tfds.builder_cls("cifar10")
    builder.url_infos[builder._cifar_info.url] = put_archive_in_place(shade=201)
    config = zoo.plan("classroom").config
    dataset = load_dataset(config)
    assert [len(split) for split in dataset.splits.values()] == [40, 10, 10]
    assert dataset.classes == tuple("abcdefghij")
    np.testing.assert_array_equal(dataset.test.images()[:, 0, 0], [[10 * k, 201, 7] for k in dataset.test.targets])

    monkeypatch.setattr(source, "_builder", lambda *_: pytest.fail("the cache was not used"))
    assert load_dataset(config).train.fingerprint == dataset.train.fingerprint


def test_a_damaged_archive_is_refused(server, cli):
    put_archive_in_place(shade=201)
    result = cli("train", "small")
    assert result.status == 2
    assert "damaged or is not the official one" in result.err


@pytest.mark.parametrize("is_silent", [False, True])
def test_without_a_network_it_says_where_to_put_the_archive(server, cli, monkeypatch, tmp_path, is_silent):
    monkeypatch.setattr(source, "NETWORK_TIMEOUT", 0.2)
    if is_silent:
        server.listen()
    result = cli("train", "small", "--json")
    assert (result.status, result.out) == (2, "")
    for advice in ("cifar-10-binary.tar.gz", str(tmp_path / "tfds/downloads/manual"), "--data FOLDER", "--data digits"):
        assert advice in result.err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("name", "message"), [("my_fotos", "is not a folder"), ("iris", "not an image-classification data set")]
)
def test_names_that_are_no_use(cli, name, message):
    result = cli("train", "small", "--data", name)
    assert result.status == 2
    assert message in result.err
