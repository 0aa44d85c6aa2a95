"""CelebA in its published layout, with a class for each person."""

from pathlib import Path

from amphibian_lib.data import folders
from amphibian_lib.data.decoding import Square
from amphibian_lib.data.imagenet import listed
from amphibian_lib.data.images import Dataset
from amphibian_lib.errors import InputError

FEWEST_FACES = 20


def celeba(data: Path) -> Dataset:
    """The people with at least 20 images. The last fifth of each one's is the test set."""
    root = data / "celeba"
    images, table = root / "img_align_celeba", root / "identity_CelebA.txt"
    if not (images.is_dir() and table.is_file()):
        raise InputError(
            f"CelebA is not downloaded. Put {images.name}/ and {table.name} in {root}."
        )
    everyone = listed(images, [table], " ").classes
    people = {name: files for name, files in everyone.items() if len(files) >= FEWEST_FACES}
    return folders.read_listings(*folders.hold_back(people, root, 5), Square(64), len(people))
