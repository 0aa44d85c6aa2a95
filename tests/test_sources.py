"""Image folders as people keep them, and downloads from a server of our own."""

import hashlib
import pickle
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image
from torchvision.datasets import CIFAR100

from amphibian_lib import InputError
from amphibian_lib.data import sources


def test_a_folder_gives_back_its_pixels_and_labels(data, small_cifar):
    dataset = sources.cifar100(data)
    assert dataset.classes == [f"class{label:02}" for label in range(100)]
    np.testing.assert_array_equal(dataset.test.pixels[np.arange(100)], small_cifar["test"][0])
    np.testing.assert_array_equal(dataset.test.labels, small_cifar["test"][1])


def test_clutter_names_and_formats_change_nothing(data):
    clean, root = sources.cifar100(data).digest, data / "cifar100"
    for clutter in "__MACOSX", ".ipynb_checkpoints", "class01/.ipynb_checkpoints":
        shutil.copytree(root / "test/class00", root / "train" / clutter)
    for stray in ".DS_Store", "train/notes.txt", "train/class00/._0.png", "test/class00/Thumbs.db":
        (root / stray).write_text("not an image")
    (root / "train/class00/0.png").rename(root / "train/class00/zé 写真.PNG")
    with Image.open(root / "train/class01/1.png") as image:
        image.convert("RGBA").save(root / "train/class01/1.tiff")
    (root / "train/class01/1.png").unlink()
    (root / "test").rename(root / "Test")
    assert sources.cifar100(data).digest == clean


def test_numbered_classes_are_in_numerical_order(data):
    named = sources.cifar100(data).digest
    for folder in list(data.glob("cifar100/*/class*")):
        folder.rename(folder.with_name(str(int(folder.name[-2:]))))
    assert sources.cifar100(data).digest == named


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda r: (r / "test/class07").rename(r / "test/other"), "class07.*other"),
        (lambda r: (r / "test/class07/7.png").unlink(), "no images.*class07"),
        (lambda r: (r / "test/class07/7.png").write_bytes(b""), r"7\.png"),
        (lambda r: Image.new("RGB", (9, 8)).save(r / "test/class07/7.png"), r"7\.png.*9×8"),
        (lambda r: shutil.rmtree(r / "test"), "no test folder"),
        (lambda r: [shutil.rmtree(c) for c in r.glob("*/class07")], "100 classes.*has 99"),
    ],
)
def test_a_faulty_folder_is_refused_by_name(data, spoil, message):
    spoil(data / "cifar100")
    with pytest.raises(InputError, match=message):
        sources.cifar100(data)


def test_the_data_folder_is_the_argument_then_the_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("AMPHIBIAN_DATA", str(tmp_path / "variable"))
    assert sources.data_folder(tmp_path / "given") == tmp_path / "given"
    assert sources.data_folder(None) == tmp_path / "variable"


@pytest.fixture
def archive(tmp_path, small_cifar, monkeypatch, server):
    """`small_cifar` in the published layout, served on localhost in place of the real archive."""
    site = tmp_path / "site"
    (folder := site / CIFAR100.base_folder).mkdir()
    contents = {"meta": {"fine_label_names": [f"class{label:02}" for label in range(100)]}}
    for split, (pixels, labels) in small_cifar.items():
        rows = pixels.transpose(0, 3, 1, 2).reshape(len(labels), -1)
        contents[split] = {"data": rows[::-1], "fine_labels": labels[::-1].tolist()}
    path = site / CIFAR100.filename
    for name, content in contents.items():
        (folder / name).write_bytes(pickle.dumps(content))
    with tarfile.open(path, "w:gz") as tar:
        tar.add(folder, folder.name)

    def md5(file):
        return hashlib.md5(file.read_bytes()).hexdigest()

    monkeypatch.setattr(CIFAR100, "url", f"{server}/{path.name}")
    monkeypatch.setattr(CIFAR100, "tgz_md5", md5(path))
    monkeypatch.setattr(CIFAR100, "train_list", [["train", md5(folder / "train")]])
    monkeypatch.setattr(CIFAR100, "test_list", [["test", md5(folder / "test")]])
    monkeypatch.setitem(CIFAR100.meta, "md5", md5(folder / "meta"))
    return path


def test_a_download_equals_the_folder_and_is_kept(archive, data, tmp_path):
    downloaded, folder = sources.cifar100(tmp_path / "cache"), sources.cifar100(data)
    assert (downloaded.digest, downloaded.classes) == (folder.digest, folder.classes)
    np.testing.assert_array_equal(downloaded.train.pixels, folder.train.pixels[np.arange(200)])
    archive.unlink()
    assert sources.cifar100(tmp_path / "cache").digest == folder.digest


def test_a_truncated_download_is_never_used_and_is_fetched_again(archive, tmp_path):
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-100])
    with pytest.raises(InputError, match="Could not download"):
        sources.cifar100(tmp_path / "cache")
    archive.write_bytes(whole)
    assert len(sources.cifar100(tmp_path / "cache").train.labels) == 200


def test_naming_the_image_folder_itself_starts_no_download(archive, data):
    with pytest.raises(InputError, match="itself an image folder"):
        sources.cifar100(data / "cifar100")
