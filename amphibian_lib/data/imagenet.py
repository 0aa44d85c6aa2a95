"""The data sets that were cut from ImageNet, each read as it is published."""

import csv
import os
from pathlib import Path

from amphibian_lib.data import folders
from amphibian_lib.data.decoding import Square
from amphibian_lib.data.downloads import Archive
from amphibian_lib.data.folders import Listing
from amphibian_lib.data.images import Dataset
from amphibian_lib.errors import InputError

#: The mean and the deviation of each of ImageNet's channels.
STATISTICS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

TINY_IMAGENET = Archive(
    "http://cs231n.stanford.edu/tiny-imagenet-200.zip",
    "90528d7ca1a48142e341f4ef8d21d0de",
    "tiny-imagenet-200",
)
IMAGENETTE = Archive(
    "https://s3.amazonaws.com/fast-ai-imageclas/imagenette2-320.tgz",
    "3df6f0d01a2c9592104656642f5e78a3",
    "imagenette2-320",
)


def tiny_imagenet(data: Path) -> Dataset:
    """Its `val` split is the test set, since its `test` split has no labels."""
    root, square = TINY_IMAGENET.unpacked(data, "tinyimagenet"), Square(64, exact=True)
    table = root / "val" / "val_annotations.txt"
    if not table.exists() or not (root / "val" / "images").is_dir():  # sorted into class folders
        return folders.read_published(root, square, 200, test="validation")
    test = listed(root / "val" / "images", [table], "\t")
    return folders.read_listings(folders.list_classes(root / "train"), test, square, 200)


def imagenette(data: Path, size: int) -> Dataset:
    """Ten of ImageNet's classes. Its `val` split is the test set."""
    root = IMAGENETTE.unpacked(data, "imagenette")
    return folders.read_published(root, Square(size), 10, test="validation")


def imagenet100(data: Path) -> Dataset:
    """The first 100 classes of `data/imagenet`, by name. Its `val` split is the test set."""
    splits = folders.find_splits(root := data / "imagenet")
    if not {"train", "validation"} <= splits.keys():
        raise InputError(
            f"ImageNet needs a login, so it is not downloaded. Put it in {root}, "
            "as train/<class>/ and val/<class>/."
        )
    first = [folder.name for folder in folders.subfolders(splits["train"])[:100]]
    train, test = (folders.list_classes(splits[split], first) for split in ("train", "validation"))
    return folders.read_listings(train, test, Square(224), 100)


def mini_imagenet(data: Path) -> Dataset:
    """All 100 classes. The last sixth of each, by file name, is the test set.

    Its published splits divide the classes, not the images, so they are pooled.
    """
    root = data / "miniimagenet"
    tables = [root / f"{split}.csv" for split in ("train", "val", "test")]
    if all(map(Path.exists, tables)):
        classes = listed(root / "images", tables, ",").classes
    elif root.is_dir():
        classes = {}
        for folder in [*folders.find_splits(root).values()] or [root]:
            for name, files in folders.list_classes(folder).classes.items():
                classes.setdefault(name, []).extend(files)
    else:
        raise InputError(
            f"miniImageNet is not downloaded. Put it in {root}, as images/ with train.csv, "
            "val.csv and test.csv, or as class folders."
        )
    ordered = {name: sorted(classes[name], key=os.path.basename) for name in sorted(classes)}
    return folders.read_listings(*folders.hold_back(ordered, root, 6), Square(84), 100)


def listed(images: Path, tables: list[Path], delimiter: str) -> Listing:
    """The files in `images`, by class, from rows that start with a file's name and its class."""
    classes: dict[str, list[str]] = {}
    for table in tables:
        lines = table.read_text("utf-8-sig").splitlines()
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for number, row in enumerate(rows, 1):
            if len(row) == 1:
                raise InputError(f"Line {number} of {table} does not name a file and its class.")
            if row and row[0] != "filename":
                classes.setdefault(row[1], []).append(str(images / row[0]))
    return Listing(
        images, {name: classes[name] for name in sorted(classes, key=folders.class_order)}
    )
