"""A user's own data: a folder of images, or torch `Dataset`s."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import Dataset as TorchDataset
from torch.utils.data import IterableDataset

from amphibian_lib.data import folders
from amphibian_lib.data.cache import cache_folder
from amphibian_lib.data.decoding import Square
from amphibian_lib.data.images import Dataset, Images
from amphibian_lib.data.pixels import PixelFile, hash_of
from amphibian_lib.data.stream import Split
from amphibian_lib.errors import InputError, some
from amphibian_lib.validation import require_known

Source = Path | TorchDataset[Any] | Mapping[str, TorchDataset[Any]]


@dataclass(frozen=True)
class OwnData:
    """`dataset` has the splits that were given; a missing test split is empty."""

    dataset: Dataset
    #: The names of training samples that are also in a held-out split.
    repeated: list[str]
    #: The names of files and folders that are in no class.
    left_out: list[str]


def read_own(source: Source, size: int) -> OwnData:
    if isinstance(source, Path):
        return _read_folder(source, Square(size))
    return _read_datasets(
        source if isinstance(source, Mapping) else {"train": source}, Square(size)
    )


def _read_folder(root: Path, square: Square) -> OwnData:
    for _ in range(3):  # unpacking an archive often leaves one folder inside another
        inside = folders.subfolders(root)
        if len(inside) == 1 and folders.subfolders(inside[0]):
            root = inside[0]
    splits = folders.find_splits(root)
    if splits and "train" not in splits:
        raise InputError(f"{root} has no train folder.")
    listings = {s: folders.list_classes(f) for s, f in (splits or {"train": root}).items()}
    folders.require_same_classes(listings["train"], *listings.values())
    classes = _at_least_two([*listings["train"].classes])
    pixels = {split: listing.pixels(square) for split, listing in listings.items()}
    images = {s: Images.sorted(pixels[s], listing.labels()) for s, listing in listings.items()}

    def names(paths: Iterable[str | Path]) -> list[str]:
        return sorted(Path(path).relative_to(root).as_posix() for path in paths)

    files = listings["train"].files
    others: list[str | Path] = [name for listing in listings.values() for name in listing.others]
    others += [f for f in folders.subfolders(root) if splits and f not in splits.values()]
    repeated = names(files[row] for row in _repeated(pixels))
    return OwnData(_dataset(classes, images), repeated, names(others))


def _read_datasets(given: Mapping[str, TorchDataset[Any]], square: Square) -> OwnData:
    require_known("split", given, folders.SPLITS)
    sources = {folders.SPLITS[name]: dataset for name, dataset in given.items()}
    if "train" not in sources or len(sources) < len(given):
        raise InputError(f"Give a train split, and each split once; found {some(given)}.")
    pixels: dict[Split, PixelFile] = {}
    labels: dict[Split, list[str]] = {}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # random transforms give the same data every time
        for split, source in sources.items():
            pixels[split], labels[split] = _store(source, split, square)
    classes = _at_least_two(sorted({*labels["train"]}, key=folders.class_order))
    for split in sources:
        if differing := {*labels[split]} ^ {*classes}:
            raise InputError(f"These classes are not in both train and {split}: {some(differing)}.")
        if pixels[split].shape[1:] != pixels["train"].shape[1:]:
            raise InputError(f"The samples of train and {split} differ in shape.")
    numbers = {name: number for number, name in enumerate(classes)}
    images = {s: Images.sorted(pixels[s], [numbers[name] for name in labels[s]]) for s in sources}
    return OwnData(_dataset(classes, images), [f"train[{row}]" for row in _repeated(pixels)], [])


def _store(source: TorchDataset[Any], split: str, square: Square) -> tuple[PixelFile, list[str]]:
    """Read every sample once, into a file that goes when the run does."""
    names = getattr(getattr(source, "dataset", source), "classes", ())  # a Subset wraps its dataset
    file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115, as the PixelFile closes it
    hashes, labels, seen, form = bytearray(), list[str](), dict[str, str](), None
    for index, item in enumerate(_items(source)):
        try:
            if not isinstance(item, tuple | list) or len(item) < 2:
                raise ValueError(f"it is a {type(item).__name__}, not a pair (x, label)")
            x, label = _sample(item[0], square), _label(item[1], names)
            if (form := form or (x.shape, x.dtype)) != (x.shape, x.dtype):
                raise ValueError(f"it is {x.shape} of {x.dtype}, but the first is {form[0]}")
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"Cannot use sample {index} of the {split} set: {error}.") from error
        labels.append(seen.setdefault(label, label))
        if len(seen) > folders.MOST_CLASSES:
            raise InputError(f"The {split} set passes the limit of {folders.MOST_CLASSES} classes.")
        file.write(x.tobytes())
        hashes += hash_of(x)
    if form is None:
        raise InputError(f"The {split} set is empty.")
    return PixelFile(file, np.frombuffer(hashes, "S32"), *form), labels


def _items(source: TorchDataset[Any]) -> Iterator[Any]:
    if isinstance(source, IterableDataset):
        return iter(source)
    if not isinstance(source, Sized):
        raise InputError("A Dataset needs a __len__, unless it is an IterableDataset.")
    return (source[index] for index in range(len(source)))


def _sample(x: Any, square: Square) -> NDArray[Any]:
    """Images are treated as a folder's are. Other tensors keep their values and their shape."""
    if isinstance(x, Image.Image):
        return square.fit(x)
    tensor = x.detach().cpu() if torch.is_tensor(x) else torch.from_numpy(np.array(x))
    if tensor.dtype == torch.uint8 and tensor.ndim in (2, 3):
        channels_first = tensor.ndim == 3 and len(tensor) <= 4 < tensor.shape[2]
        image = tensor.movedim(0, -1) if channels_first else tensor
        return square.fit(Image.fromarray(image.squeeze(-1).numpy()))
    if not tensor.isfinite().all():
        raise ValueError("it holds NaN or infinity")
    return torch.atleast_1d(tensor.float() if tensor.is_floating_point() else tensor.long()).numpy()


def _label(y: Any, names: Sequence[object]) -> str:
    y = y.item() if hasattr(y, "item") else y
    if isinstance(y, str):
        return y
    if y != int(y):
        raise ValueError(f"its label {y} is neither a whole number nor text")
    is_named = int(y) in range(len(names)) and names.count(names[int(y)]) == 1
    return str(names[int(y)] if is_named else int(y))


def _at_least_two(classes: list[str]) -> list[str]:
    if len(classes) < 2:
        raise InputError(f"Learning needs at least two classes; found only {some(classes)}.")
    return classes


def _repeated(pixels: dict[Split, PixelFile]) -> list[int]:
    hashes = pixels["train"].hashes
    held_out = [each.hashes for split, each in pixels.items() if split != "train"]
    return np.flatnonzero(np.isin(hashes, np.concatenate([hashes[:0], *held_out]))).tolist()


def _dataset(classes: list[str], images: dict[Split, Images]) -> Dataset:
    test = images.get("test", images["train"].subset(np.arange(0)))
    return Dataset(classes, images["train"], test, images.get("validation"))
