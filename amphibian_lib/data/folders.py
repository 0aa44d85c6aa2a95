"""Image folders as people keep them: `<class>/<image>`, perhaps under train, val and test."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from amphibian_lib.data.cache import decoded
from amphibian_lib.data.decoding import SUFFIXES, Square
from amphibian_lib.data.images import Dataset, Images
from amphibian_lib.data.pixels import PixelFile
from amphibian_lib.data.stream import Split
from amphibian_lib.errors import InputError, some

SPLITS: dict[str, Split] = {"train": "train", "training": "train", "test": "test"}
SPLITS |= {"testing": "test", "val": "validation", "valid": "validation"}
SPLITS |= {"validation": "validation"}
CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
MOST_CLASSES = 1000


@dataclass
class Listing:
    """The image files of each class under `folder`, and whatever else was found there."""

    folder: Path
    classes: dict[str, list[str]]
    others: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return [file for files in self.classes.values() for file in files]

    def pixels(self, square: Square) -> PixelFile:
        """In the order of `files`."""
        return decoded(self.folder, self.files, square)

    def labels(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.classes)), [*map(len, self.classes.values())])

    def read(self, square: Square) -> Images:
        return Images.sorted(self.pixels(square), self.labels())


def subfolders(folder: Path) -> list[Path]:
    """Numbered ones are in numerical order. A folder of runs is no class, so it is left out."""
    found = [Path(entry) for entry in _visible(folder) if entry.is_dir()]
    found = [path for path in found if not _holds_runs(path)]
    return sorted(found, key=lambda path: class_order(_name(path)))


def class_order(name: str) -> str:
    return name.zfill(20) if name.isdigit() else name


def split_named(name: str) -> Split | None:
    return SPLITS.get(re.sub(r"[ _-]?(set|data|images)$", "", name.lower()))


def find_splits(root: Path) -> dict[Split, Path]:
    """The folders of the splits, or none if the subfolders of `root` are classes."""
    folders = subfolders(root) if root.is_dir() else []
    named = [folder for folder in folders if split_named(folder.name)]
    if named != folders and all(len(subfolders(folder)) < 2 for folder in named):
        return {}  # "train" is a good name for a class
    splits = {split: folder for folder in named if (split := split_named(folder.name))}
    if len(splits) < len(named):
        raise InputError(f"{root} has two folders for one split: {some(f.name for f in named)}.")
    others = [f.name for f in folders if f not in named and any(map(_is_image, _walk(f)))]
    if len(named) == 1 and others:
        raise InputError(
            f"In {root}, {named[0].name} looks like a split, but {some(others)} beside it look "
            "like classes. Put every class in the split, or flatten that folder."
        )
    return splits


def list_classes(folder: Path, only: Collection[str] | None = None) -> Listing:
    """Each subfolder is a class, and holds its images at any depth."""
    folders = [f for f in subfolders(folder) if only is None or f.name in only]
    if not folders:
        raise InputError(f"{folder} has no class folders. Put each class's images in its own.")
    if len(folders) > MOST_CLASSES:
        raise InputError(f"{folder} has {len(folders)} classes, and the limit is {MOST_CLASSES}.")
    listing = Listing(folder, {}, [entry.path for entry in _visible(folder) if not entry.is_dir()])
    for each in folders:
        if _name(each) in listing.classes:
            raise InputError(f"{folder} has two class folders that are both named {_name(each)}.")
        files = listing.classes[_name(each)] = []
        for name in sorted(_walk(each)):
            (files if _is_image(name) else listing.others).append(name)
    if empty := [name for name, files in listing.classes.items() if not files]:
        raise InputError(f"These classes in {folder} have no images: {some(empty)}.")
    return listing


def require_same_classes(first: Listing, *others: Listing) -> None:
    for other in others:
        if first.classes.keys() != other.classes.keys():
            sides = [
                f"Only in {one.folder.name}: {some(sorted(extra))}."
                for one, two in ((first, other), (other, first))
                if (extra := one.classes.keys() - two.classes)
            ]
            where = first.folder.parent
            raise InputError(" ".join([f"The splits of {where} have different classes.", *sides]))


def read_published(root: Path, square: Square, classes: int, test: Split = "test") -> Dataset:
    """A known data set's train and `test` folders."""
    splits = find_splits(root)
    held_out = splits.get(test) or splits.get("test")
    if "train" not in splits or not held_out:
        raise InputError(f"{root} has no {test if 'train' in splits else 'train'} folder.")
    return read_listings(list_classes(splits["train"]), list_classes(held_out), square, classes)


def read_listings(train: Listing, test: Listing, square: Square, classes: int) -> Dataset:
    require_same_classes(train, test)
    if len(train.classes) != classes:
        found = len(train.classes)
        raise InputError(f"There should be {classes} classes, but {train.folder} has {found}.")
    return Dataset(list(train.classes), train.read(square), test.read(square))


def hold_back(classes: dict[str, list[str]], root: Path, one_in: int) -> tuple[Listing, Listing]:
    """Train and test listings, with the last of each class's files in the second."""
    train, test = Listing(root / "train", {}), Listing(root / "test", {})
    for name, files in classes.items():
        cut = -max(1, len(files) // one_in)
        train.classes[name], test.classes[name] = files[:cut], files[cut:]
    return train, test


def _holds_runs(folder: Path) -> bool:
    return (folder / "checkpoints").is_dir() and not any(map(_is_image, _walk(folder)))


def _name(folder: Path) -> str:
    """macOS and other systems spell one accented name with different code points."""
    return unicodedata.normalize("NFC", os.fsencode(folder.name).decode(errors="backslashreplace"))


def _visible(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [e for e in entries if not e.name.startswith(".") and e.name not in CLUTTER]
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error


def _walk(folder: Path | str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Files at any depth. Links are followed, except those that lead back up."""
    if (real := os.path.realpath(folder)) not in above:
        for entry in _visible(folder):
            if entry.is_dir():
                yield from _walk(entry.path, (*above, real))
            elif entry.is_file() or entry.is_symlink():
                yield entry.path


def _is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES
