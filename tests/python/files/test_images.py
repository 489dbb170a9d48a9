"""Image files, folders and transforms, against Pillow."""

import io
import os
import struct
import zlib

import numpy as np
import pytest
import torch

import frit
from frit import data


def pixels(height=37, width=53, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def encoded(kind, mode="RGB", shape=(37, 53), **options):
    from PIL import Image

    image = Image.fromarray(pixels(*shape, 4))
    if mode == "CMYK":
        image = Image.frombytes(mode, image.size, image.tobytes())
    image = image.convert("RGB").quantize(2 ** options.get("bits", 8)) if mode == "P" else image.convert(mode)
    image.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def by_pillow(path, mode="RGB"):
    from PIL import Image, ImageOps

    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
        return np.atleast_3d((upright.convert("RGBA") if upright.mode == "P" else upright).convert(mode)).transpose(
            2, 0, 1
        )


def chunk(kind, contents):
    return struct.pack(">I", len(contents)) + kind + contents + struct.pack(">I", zlib.crc32(kind + contents))


def png(width, height, depth, colour, rows, interlaced=False, after=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    lines = b"".join(b"\0" + row.tobytes() for row in rows)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(lines))
        + after
        + chunk(b"IEND", b"")
    )


def deep_png(colour, channels):
    return png(5, 4, 16, colour, pixels(4, 5, 2 * channels))


def interlaced_png():
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    return png(53, 37, 8, 2, [row for y, x, dy, dx in passes for row in pixels()[y::dy, x::dx]], True)


def exif(orientation, order="<"):
    start = b"II" if order == "<" else b"MM"
    return start + struct.pack(order + "HIH" + "HHIHH" + "I", 42, 8, 1, 0x112, 3, 1, orientation, 0, 0)


def as_ycck(jpeg):
    at = jpeg.index(b"Adobe") + 11
    return jpeg[:at] + b"\2" + jpeg[at + 1 :]


def animated_webp():
    from PIL import Image

    return encoded("WEBP", save_all=True, append_images=[Image.fromarray(pixels(seed=1))])


VARIANTS = {
    **{f"jpeg-{mode}": lambda mode=mode: encoded("JPEG", mode) for mode in ("L", "RGB", "CMYK")},
    **{f"jpeg-sampling-{n}": lambda n=n: encoded("JPEG", subsampling=n) for n in (0, 1)},
    **{f"jpeg-progressive-{mode}": lambda mode=mode: encoded("JPEG", mode, progressive=True) for mode in ("L", "RGB")},
    **{f"jpeg-exif-{n}": lambda n=n: encoded("JPEG", exif=b"Exif\0\0" + exif(n, "<>"[n % 2])) for n in range(10)},
    "jpeg-ycck": lambda: as_ycck(encoded("JPEG", "CMYK")),
    "jpeg-kept-rgb": lambda: encoded("JPEG", keep_rgb=True),
    "jpeg-restarts": lambda: encoded("JPEG", restart_marker_blocks=2),
    "jpeg-one-pixel": lambda: encoded("JPEG", shape=(1, 1)),
    "jpeg-with-video": lambda: encoded("JPEG") + b"\0\0\0\x18ftypmp42" + bytes(99),
    "jpeg-stray-bytes": lambda: encoded("JPEG").replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    **{f"png-{mode}": lambda mode=mode: encoded("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
    "png-2-bit-palette": lambda: encoded("PNG", "P", bits=2),
    "png-palette-alpha": lambda: encoded("PNG", "P", transparency=bytes(range(200))),
    "png-grey-key": lambda: encoded("PNG", "L", transparency=128),
    "png-16-rgb": lambda: deep_png(2, 3),
    "png-16-grey-alpha": lambda: deep_png(4, 2),
    "png-16-rgba": lambda: deep_png(6, 4),
    "png-interlaced": interlaced_png,
    "png-exif": lambda: encoded("PNG", exif=exif(6)),
    "png-late-exif": lambda: png(53, 37, 8, 2, pixels(), after=chunk(b"eXIf", exif(7, ">"))),
    **{f"webp-{mode}": lambda mode=mode: encoded("WEBP", mode) for mode in ("RGB", "RGBA")},
    "webp-lossless": lambda: encoded("WEBP", "RGBA", lossless=True),
    "webp-exif": lambda: encoded("WEBP", exif=exif(6)),
    "webp-animated": animated_webp,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_reads_as_pillow_does(variant, tmp_path):
    path = tmp_path / "größe 写真.jpg"
    path.write_bytes(VARIANTS[variant]())
    for mode in ("RGB", "L", "RGBA"):
        image = frit.read_image(path, mode)
        assert image.dtype == frit.uint8
        np.testing.assert_array_equal(image.numpy(), by_pillow(path, mode), mode)


def test_deep_grey_is_scaled_and_turning_is_optional(tmp_path):
    path = tmp_path / "image"
    path.write_bytes(deep_png(0, 1))  # Pillow clips it at 255.
    assert np.array_equal(frit.read_image(path, "GRAY").numpy()[0], pixels(4, 5, 2)[..., 0])
    path.write_bytes(VARIANTS["jpeg-exif-6"]())
    assert frit.read_image(path, apply_exif_orientation=False).shape == (3, 37, 53)
    path.write_bytes(encoded("JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\xff"))
    assert frit.read_image(path).shape == (3, 37, 53)


@pytest.mark.parametrize("variant", ["jpeg-RGB", "jpeg-progressive-RGB", "jpeg-restarts", "png-RGB", "png-interlaced"])
def test_a_truncated_image_is_an_error_unless_every_pixel_is_there(variant, tmp_path):
    path, whole = tmp_path / "cut.jpg", VARIANTS[variant]()
    path.write_bytes(whole)
    expected = by_pillow(path)
    scans = [at for at in range(len(whole)) if whole[at : at + 2] in (b"\xff\xda", b"\xff\xc4", b"\xff\xd1")]
    for length in [*range(0, len(whole), 29), *scans, *range(len(whole) - 30, len(whole))]:
        path.write_bytes(whole[:length])
        try:
            assert np.array_equal(frit.read_image(path).numpy(), expected), length
        except frit.FileError as error:
            assert "cut.jpg" in str(error)


def with_size(jpeg, side):
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + struct.pack(">HH", side, side) + jpeg[at + 4 :]


def with_many_scans(jpeg):
    first = jpeg.index(b"\xff\xda")
    scan = bytearray(jpeg[first : jpeg.index(b"\xff\xc4", first)])
    scan[13] = 0  # At full precision, a scan may be repeated.
    return jpeg[:first] + scan * 600 + jpeg[-2:]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (lambda: b"", "empty"),
        (lambda: b"<html>Not found</html>", "not a JPEG, PNG or WebP"),
        (lambda: encoded("GIF"), "GIF"),
        (lambda: encoded("WEBP")[:-40], "WebP is damaged or truncated"),
        (lambda: with_size(encoded("JPEG"), 60000), "60000 x 60000 pixels; the most is 268435456"),
        (lambda: with_size(encoded("JPEG"), 16000), "too little data"),
        (lambda: with_size(encoded("JPEG"), 100), "damaged or truncated"),
        (lambda: with_many_scans(encoded("JPEG", progressive=True)), "more than 500"),
        (lambda: png(16000, 16000, 8, 2, pixels()), "too little data"),
        (lambda: png(53, 38, 8, 2, pixels()), "damaged or truncated"),
        (lambda: (good := encoded("PNG"))[:999] + bytes([good[999] ^ 1]) + good[1000:], "damaged or truncated"),
    ],
)
def test_a_bad_image_is_named(contents, message, tmp_path):
    (tmp_path / "cats").mkdir()
    (tmp_path / "cats" / "bad.jpg").write_bytes(contents())
    with pytest.raises(frit.FileError, match=f"bad.jpg.*{message}"):
        list(data.DataLoader(data.ImageFolder(tmp_path), num_workers=2))


def fill(root, files):
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(contents)


def test_folder_finds_the_photos_among_the_clutter(tmp_path):
    jpeg, picture, latin = encoded("JPEG"), encoded("PNG", "P", (20, 31)), os.fsdecode(b"\xe9t\xe9")
    photos = {"Zebra/B.JPG": jpeg, "Zebra/a.Png": jpeg, "Zebra/download": picture, "Zebra/really.webp": jpeg}
    photos |= {"Zebra/2019/x.jpeg": picture, "kätzchen/猫.jfif": jpeg, f"{latin}/{latin}.png": picture}
    clutter = [".DS_Store", "Zebra/.DS_Store", "Zebra/._B.JPG", "Zebra/Thumbs.db", "Zebra/README", "cover.jpg"]
    clutter += ["__MACOSX/Zebra/x.jpg", ".ipynb_checkpoints/x.png", "Zebra/@eaDir/x.jpg", "Zebra/IMG_1.HEIC"]
    fill(tmp_path, photos | dict.fromkeys(clutter, b"clutter"))
    (tmp_path / "Zebra" / "loop").symlink_to(tmp_path)
    messages = []
    frit.set_log_callback(messages.append)
    try:
        folder = data.ImageFolder(tmp_path, data.Compose([data.Resize((8, 9)), lambda x: 255 - x.numpy()]))
    finally:
        frit.set_log_callback(None)
    assert len(messages) == 1 and "left out 1 image" in messages[0] and "IMG_1.HEIC" in messages[0]
    assert folder.classes == ["Zebra", "kätzchen", latin]
    assert folder.samples == tuple(zip((str(tmp_path / name) for name in photos), [0, 0, 0, 0, 0, 1, 2], strict=True))
    ((images, labels),) = data.DataLoader(folder, 7, num_workers=2)
    assert labels.dtype == frit.int64 and tuple(labels.tolist()) == folder.targets and folder[-1][1].item() == 2
    for image, (path, _) in zip(images.numpy(), folder.samples, strict=True):
        assert np.array_equal(255 - image, resized(by_pillow(path), 8, 9))


def test_folder_errors_and_given_classes(tmp_path):
    fill(tmp_path, {"dog/a.jpg": encoded("JPEG"), "emu/notes.txt": b""})
    assert data.ImageFolder(tmp_path, classes=["cat", "dog"]).targets == (1,)
    for root, options, message in [
        (tmp_path, {}, "emu': this class has no JPEG, PNG or WebP"),
        (tmp_path, {"classes": ["cat"]}, "dog': it is not one of the given classes"),
        (tmp_path / "dog", {}, "one folder for each class"),
        (tmp_path / "missing", {}, "missing': No such file"),
    ]:
        with pytest.raises(frit.FileError, match=message):
            data.ImageFolder(root, **options)
    with pytest.raises(frit.ShapeError, match=r"a.jpg': RandomCrop: cannot cut \[40, 40\]"):
        data.ImageFolder(tmp_path, data.RandomCrop(40), classes=["dog"])[0]


def resized(image, height, width, interpolation="bilinear"):
    from PIL import Image

    how = Image.Resampling[interpolation.upper()]
    return np.stack([Image.fromarray(np.ascontiguousarray(plane)).resize((width, height), how) for plane in image])


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_resize_is_pillows(interpolation):
    rng = np.random.default_rng(0)
    for seed in range(150):
        height, width, *size = (int(n) for n in rng.choice([1, 2, 3, 7, 16, 33, 100, 224, 375], 4))
        image = frit.permute_dims(frit.asarray(pixels(height, width, seed % 6 + 1, seed)), (2, 0, 1))
        image = [image, image.contiguous(), frit.flip(image, axis=-1).mT, image[:, height // 2 :, width // 3 :]][
            seed % 4
        ]
        ours = data.Resize(size, interpolation)(image)
        np.testing.assert_array_equal(ours.numpy(), resized(image.numpy(), *size, interpolation))
    assert data.Resize(20)(frit.zeros(3, 37, 53)).shape == (3, 20, 28)
    assert data.Resize(20)(frit.zeros(53, 37)).shape == (28, 20)


def test_transforms_on_any_device(device):
    image = torch.from_numpy(pixels(13, 17)).permute(2, 0, 1)
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    normalized = data.Normalize(mean.tolist(), deviation.tolist())(frit.asarray(image.numpy()))
    expected = (image / 255 - mean[:, None, None]) / deviation[:, None, None]
    assert normalized.device == device
    np.testing.assert_allclose(normalized.numpy(), expected, atol=1e-6)
    np.testing.assert_allclose(data.ToTensor()(frit.asarray(image.numpy())).numpy(), image / 255, atol=1e-7)

    resize = data.Resize((5, 20), "bicubic")
    leaf, theirs = frit.asarray(expected.numpy(), requires_grad=True), expected.double().requires_grad_()
    scaled = resize(leaf), torch.nn.functional.interpolate(theirs[None], (5, 20), mode="bicubic", antialias=True)[0]
    for result in scaled:
        (result * result).sum().backward()
    np.testing.assert_allclose(scaled[0].numpy(), scaled[1].detach(), atol=1e-5)
    np.testing.assert_allclose(leaf.grad.numpy(), theirs.grad, atol=1e-5)
    on_host = resize(frit.asarray(image.numpy(), device="cpu"))
    assert np.array_equal(resize(frit.asarray(image.numpy()[None])).numpy()[0], on_host.numpy())


def test_center_crop_rounds_and_pads_as_torchvision_does():
    image = frit.arange(1, 7).reshape(1, 1, 6)
    assert [data.CenterCrop((1, n))(image)[0, 0].tolist() for n in (1, 3, 5)] == [[3], [3, 4, 5], [1, 2, 3, 4, 5]]
    assert data.CenterCrop((2, 9))(image).tolist() == [[[0, 1, 2, 3, 4, 5, 6, 0, 0], [0] * 9]]


def test_random_transforms_cover_their_ranges():
    grid = frit.arange(1, 7).reshape(2, 3)
    assert {data.RandomCrop((1, 2))(grid)[0, 0].item() for _ in range(100)} == {1, 2, 4, 5}
    assert {data.RandomCrop((2, 3), 1)(grid)[1, 1].item() for _ in range(200)} == set(range(7))
    for flip, corner in ((data.RandomHorizontalFlip(0.25), 3), (data.RandomVerticalFlip(0.25), 4)):
        assert 200 < [flip(grid)[0, 0].item() for _ in range(1000)].count(corner) < 300

    # A pixel holds its own coordinates, so an enlarged crop's corners tell where it was.
    places = frit.asarray(np.indices((100, 120), np.uint8))
    crop = data.RandomResizedCrop(128, (0.2, 0.4), (0.5, 2))
    corners = np.array([crop(places).numpy()[:, [0, -1], [0, -1]] for _ in range(400)], float)
    heights, widths = (corners[..., 1] - corners[..., 0] + 1).T
    shares, ratios = heights * widths / 12000, np.log2(widths / heights)
    assert 0.19 < shares.min() < 0.21 and 0.39 < shares.max() < 0.41
    assert -1.05 < ratios.min() < -0.9 and 0.9 < ratios.max() < 1.05 and abs(ratios.mean()) < 0.1
    assert corners.min((0, 2)).tolist() == [0, 0] and corners.max((0, 2)).tolist() == [99, 119]
    strip = places[:, :3]
    assert np.array_equal(data.RandomResizedCrop((3, 4), (0.9, 1))(strip).numpy(), strip[..., 58:62].numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.Resize(0), "must have 1 to"),
        (lambda: data.Resize(4096)(frit.zeros(1, 1, 60000)), "the most is"),
        (lambda: data.Resize(4)(frit.zeros(3, 0, 5)), "with pixels"),
        (lambda: data.Resize(4)(frit.zeros(3, 5, 5, dtype=frit.int32)), "not int32"),
        (lambda: data.Normalize([0, 0, 0], [1, 1, 1])(frit.zeros(1, 5, 5)), r"\[..., 3, height, width\]"),
        (lambda: data.Normalize(0, 0), "zero"),
        (lambda: data.RandomHorizontalFlip(2), "probability"),
        (lambda: data.RandomResizedCrop(4, ratio=(2, 1)), "ratio from 2 to 1"),
        (lambda: data.Compose([[data.ToTensor()]]), "callable"),
    ],
)
def test_bad_transforms(call, message):
    with pytest.raises(frit.Error, match=message):
        call()


@pytest.mark.parametrize("place", ["tEXt", "zTXt", "iTXt", "XMP in PNG", "XMP in JPEG"])
def test_an_orientation_outside_the_exif_block(tmp_path, place):
    from PIL import Image, PngImagePlugin

    exif, chunks, xmp = Image.Exif(), PngImagePlugin.PngInfo(), '<rdf:Description tiff:Orientation="8"/>'
    exif[0x112] = 8
    profile = f"\nexif\n{len(exif.tobytes()):8}\n{exif.tobytes().hex(chr(10), 36)}\n"
    if place in ("tEXt", "zTXt"):
        chunks.add_text("Raw profile type exif", profile, zip=place == "zTXt")
    else:
        chunks.add_itxt(
            *(("Raw profile type exif", profile) if place == "iTXt" else ("XML:com.adobe.xmp", xmp)), zip=True
        )
    path = tmp_path / ("a.jpg" if "JPEG" in place else "a.png")
    Image.new("RGB", (5, 2)).save(path, **({"xmp": xmp.encode()} if "JPEG" in place else {"pnginfo": chunks}))
    assert frit.read_image(path).shape == (3, 5, 2)
