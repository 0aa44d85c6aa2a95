"""Image folders: `{train,test}/<class>/<image>`."""

from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from amphibian_lib.data.images import Dataset, Images
from amphibian_lib.errors import InputError

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def holds_image_folder(root: Path) -> bool:
    """Whether `root` has a train or a test folder."""
    return root.is_dir() and bool({"train", "test"} & _splits(root).keys())


def read_image_folder(root: Path, size: int) -> Dataset:
    """Read both splits as RGB. Every image must be `size` pixels square."""
    splits = _splits(root)
    for split in "train", "test":
        if split not in splits:
            raise InputError(f"{root} has no {split} folder.")
    train, test = _list_classes(splits["train"]), _list_classes(splits["test"])
    if train.keys() != test.keys():
        raise InputError(
            f"The splits of {root} have different classes. Only in train: "
            f"{sorted(train.keys() - test)}. Only in test: {sorted(test.keys() - train)}."
        )
    return Dataset(list(train), _decode(train, size), _decode(test, size))


def _is_visible(path: Path) -> bool:
    return not path.name.startswith(".") and path.name != "__MACOSX"


def _subfolders(folder: Path) -> list[Path]:
    found = (path for path in folder.iterdir() if path.is_dir() and _is_visible(path))
    return sorted(found, key=lambda path: path.name.zfill(9) if path.name.isdigit() else path.name)


def _splits(root: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in _subfolders(root)}


def _list_classes(split: Path) -> dict[str, list[Path]]:
    classes = {
        folder.name: [
            p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and _is_visible(p)
        ]
        for folder in _subfolders(split)
    }
    if not classes:
        raise InputError(f"{split} has no class folders.")
    if empty := [name for name, files in classes.items() if not files]:
        raise InputError(f"These classes in {split} have no images: {empty}.")
    return classes


def _decode(classes: dict[str, list[Path]], size: int) -> Images:
    paths = [path for files in classes.values() for path in files]
    pixels = np.empty((len(paths), size, size, 3), np.uint8)
    for index, path in enumerate(tqdm(paths, "Reading images", delay=2, mininterval=1)):
        try:
            with Image.open(path) as image:
                if image.size != (size, size):
                    raise ValueError(f"it is {image.width}×{image.height}, not {size}×{size}")
                if image.mode.startswith(("I", "F")):  # converting would clip them to white
                    raise ValueError("it has more than 8 bits a channel")
                pixels[index] = np.asarray(image.convert("RGB"))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"Cannot use the image {path}: {error}.") from error
    labels = [label for label, files in enumerate(classes.values()) for _ in files]
    return Images.sorted(pixels, labels)
