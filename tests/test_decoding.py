"""However an image was saved, it gives the pixels that a viewer shows; and the cache keeps up."""

import os
import struct
import zlib

import numpy as np
import pytest
from conftest import write_images
from PIL import Image

from amphibian_lib import InputError, RunError
from amphibian_lib.data.decoding import Square
from amphibian_lib.data.folders import list_classes

SQUARE = Square(32)
RAMP = np.add.outer(5 * np.arange(32), 3 * np.arange(32)).astype(np.uint8)
COLOUR = np.stack([RAMP, RAMP.T, 255 - RAMP], -1)
GREY = np.stack([RAMP] * 3, -1)


def saved(tmp_path, image, name, **options):
    image.save(tmp_path / name, **options)
    return SQUARE.read(str(tmp_path / name)).astype(int)


@pytest.mark.parametrize(
    ("image", "name", "expected", "tolerance"),
    [
        *(
            (Image.fromarray(COLOUR), f"a.{suffix}", COLOUR, 0)
            for suffix in ("png", "bmp", "tif", "ppm", "jp2")
        ),
        *(
            (Image.fromarray(COLOUR), f"a.{suffix}", COLOUR, 6)
            for suffix in ("jpg", "jfif", "webp", "heic", "avif", "gif")
        ),
        (Image.fromarray(COLOUR).convert("CMYK"), "a.jpg", COLOUR, 6),
        (Image.fromarray(COLOUR).convert("CMYK"), "a.tif", COLOUR, 0),
        (Image.fromarray(COLOUR).convert("RGBA"), "a.png", COLOUR, 0),
        (Image.fromarray(RAMP), "a.png", GREY, 0),
        (Image.fromarray(RAMP).convert("P"), "a.png", GREY, 0),
        (Image.fromarray(RAMP).convert("LA"), "a.png", GREY, 0),
        *(
            (Image.fromarray(RAMP.astype(np.uint16) * 257), name, GREY, 0)
            for name in ("a.png", "a.tif", "a.pgm")
        ),
        (Image.fromarray(RAMP.astype(np.float32) / 255), "a.tif", GREY, 0),
    ],
)
def test_modes_and_formats(tmp_path, image, name, expected, tolerance):
    assert abs(saved(tmp_path, image, name) - expected).mean() <= tolerance


def test_black_ink_on_nothing_is_black_ink_on_white(tmp_path):
    ink = np.concatenate([np.zeros_like(GREY), RAMP[..., None]], -1)
    assert abs(saved(tmp_path, Image.fromarray(ink), "a.png") - (255 - GREY)).max() <= 1


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_phone_photo_is_turned_upright(tmp_path, name, orientation, turns):
    photo = np.rot90(np.pad(COLOUR, [(0, 0), (8, 8), (0, 0)], "edge"), turns)
    exif = Image.Exif()
    exif[0x0112] = orientation
    large = Image.fromarray(photo.repeat(10, 0).repeat(10, 1))
    assert abs(saved(tmp_path, large, name, exif=exif) - COLOUR).mean() < 3


@pytest.fixture
def folder(tmp_path):
    return write_images(tmp_path / "photos", {"a": 3, "b": 3})


@pytest.fixture
def decodes(monkeypatch):
    names, read = [], Square.read
    monkeypatch.setattr(Square, "read", lambda self, name: names.append(name) or read(self, name))
    return names


def pixels(folder):
    return list_classes(folder).pixels(Square(12))[np.arange(6)]


def test_files_are_decoded_once_and_changes_are_noticed(folder, decodes, own_cache):
    Image.new("RGB", (12, 12), "red").save(changed := folder / "a/1.bmp")
    (folder / "a/1.png").unlink()
    first = pixels(folder)
    np.testing.assert_array_equal(pixels(folder), first)
    assert len(decodes) == 6
    before = changed.stat()
    Image.new("RGB", (12, 12), "blue").save(changed)
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and date
    first[1] = 0, 0, 255
    np.testing.assert_array_equal(pixels(folder), first)
    assert decodes[6:] == [str(changed)]
    assert len([*own_cache.rglob("*.pixels")]) == 1


def test_a_damaged_cache_is_never_used(folder, own_cache):
    first = pixels(folder)
    [entry] = own_cache.rglob("*.pixels")
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-500])
    np.testing.assert_array_equal(pixels(folder), first)
    entry.write_bytes(bytes([whole[0] ^ 1]) + whole[1:])
    with pytest.raises(RunError, match="damaged. Delete it"):
        pixels(folder)


def test_threads_keep_the_order(tmp_path, monkeypatch):
    listing = list_classes(write_images(tmp_path / "many", {"a": 300}, size=4))
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    expected = [np.asarray(Image.open(file)) for file in listing.files]
    np.testing.assert_array_equal(listing.pixels(Square(4))[np.arange(300)], expected)


def test_too_many_pixels_are_refused_before_anything_is_decoded(folder, decodes):
    content = (folder / "b/2.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 13000, 13000) + content[24:29]
    huge = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    (folder / "b/2.png").write_bytes(huge)
    with pytest.raises(InputError, match=r"2\.png.*13000×13000.*limit"):
        pixels(folder)
    assert not decodes


@pytest.mark.parametrize("content", [b"", b"text", b"%!PS-Adobe-3.0 EPSF-3.0\n", "half"])
def test_an_unreadable_image_is_named_and_leaves_nothing_behind(folder, content, own_cache):
    bad = folder / "b/1.png"
    bad.write_bytes(bad.read_bytes()[:200] if content == "half" else content)
    with pytest.raises(InputError, match=r"Cannot use the image .*b.1\.png"):
        pixels(folder)
    assert not [*own_cache.rglob("*pixels*")]
