import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.engine.data.signatures import assert_same
from tests.files.files import refused, zipped

ORANGE = (250, 120, 10)
NOISE = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)


def saved(picture, kind="PNG", **options):
    buffer = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(
        buffer, kind, **options
    )
    return buffer.getvalue()


def plain(mode="RGB"):
    return Image.new("RGB", (8, 4), ORANGE).convert(mode, palette=Image.Palette.ADAPTIVE)


@pytest.fixture
def prepare(load):
    def one_image(content, declared=("uint8", ["n", "h", "w", 3]), **rule):
        rules = [{"name": "x", "image": rule}]
        return load({"x": declared}, zipped({"photo": content}), rules)[0].feed["x"]

    return one_image


def test_pixels_are_scaled_then_normalised_for_each_channel(prepare, load):
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    fed = prepare(saved(NOISE), ["n", 3, 30, 50], scale=1 / 255, mean=mean, std=std)
    expected = (NOISE / np.float32(255) - np.float32(mean)) / np.float32(std)
    assert_same(fed, expected.transpose(2, 0, 1)[None])
    assert load.warnings == {}


@pytest.mark.parametrize(("rule", "red"), [({}, 250 / 255), ({"mean": 125, "std": 125}, 1)])
def test_a_missing_scale_follows_the_statistics_and_is_reported(prepare, load, rule, red):
    assert prepare(saved(plain()), [1, 3, 4, 8], **rule)[0, 0, 0, 0] == pytest.approx(red)
    assert "image_scale_assumed" in load.warnings


@pytest.mark.parametrize(
    ("dims", "rule", "shape"),
    [
        (["n", 3, 6, 10], {}, (1, 3, 6, 10)),
        (["n", 6, 10, 3], {}, (1, 6, 10, 3)),
        (["n", 1, 6, 10], {}, (1, 1, 6, 10)),
        ([3, "h", "w"], {"size": 7}, (3, 7, 7)),
        (["n", 3, "h", "w"], {}, (1, 3, 30, 50)),
        (None, {"size": [6, 10], "layout": "NHWC", "color": "gray"}, (1, 6, 10, 1)),
    ],
)
def test_size_layout_and_colour_default_to_the_models(prepare, dims, rule, shape):
    assert prepare(saved(NOISE), dims, **rule).shape == shape


def test_bgr_reverses_the_channels(prepare):
    assert_same(prepare(saved(NOISE), color="BGR")[0], NOISE[..., ::-1])


def test_stretch_ignores_the_aspect_ratio(prepare):
    expected = Image.fromarray(NOISE).resize((10, 20), Image.Resampling.BICUBIC)
    fed = prepare(saved(NOISE), size=[20, 10], resize="stretch", interpolation="bicubic")
    assert_same(fed[0], np.asarray(expected))


@pytest.mark.parametrize(
    ("fraction", "resized", "corner"), [(1, (20, 12), (4, 0)), (0.5, (40, 24), (14, 6))]
)
def test_crop_resizes_the_short_side_and_keeps_the_middle(prepare, fraction, resized, corner):
    whole = np.asarray(Image.fromarray(NOISE).resize(resized, Image.Resampling.BILINEAR), int)
    fed = prepare(saved(NOISE), size=12, resize="crop", crop_fraction=fraction)
    assert np.abs(fed[0] - whole[corner[1] :, corner[0] :][:12, :12]).max() <= 1


def test_letterbox_centres_the_whole_picture(prepare):
    expected = np.full((16, 16, 3), 114, np.uint8)
    expected[4:12] = ORANGE
    assert_same(prepare(saved(plain()), size=16, resize="letterbox")[0], expected)


KINDS = {
    "grey": (saved(Image.new("L", (8, 4), 90)), (90, 90, 90)),
    "grey-16-bit": (saved(np.full((4, 8), 90 * 257, np.uint16)), (90, 90, 90)),
    "rgba": (saved(plain("RGBA")), ORANGE),
    "palette": (saved(plain("P"), transparency=b"\x80"), ORANGE),
    "cmyk": (saved(plain("CMYK"), "JPEG", quality=100), ORANGE),
    "progressive": (saved(plain(), "JPEG", quality=100, progressive=True), ORANGE),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_picture_keeps_its_colour(prepare, kind):
    content, colour = KINDS[kind]
    assert np.abs(prepare(content).astype(int) - colour).max() <= 2


def test_exif_rotation_is_applied(prepare):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned a quarter clockwise
    assert_same(prepare(saved(NOISE, exif=exif))[0], np.rot90(NOISE, -1))


RULES = [{"name": "x", "image": {"scale": 1}}]


def test_other_and_broken_files_are_skipped_with_a_warning(load):
    members = {"a/1.png": saved(NOISE), "notes.txt": b"hi", "cut.png": saved(NOISE)[:900]}
    members |= {"__MACOSX/a/._1.png": b"\0\5", "a/.DS_Store": b"\0"}
    assert len(load({"x": ["n", 3, 4, 4]}, zipped(members), RULES)) == 1
    assert load.warnings["files_skipped"].endswith("skipped: 'cut.png', 'notes.txt'.")


def test_a_folder_is_read_like_its_zip_and_grouped_for_a_fixed_batch(load, tmp_path):
    members = {f"{i}.png": saved(NOISE + np.uint8(i)) for i in range(4)}
    (tmp_path / "photos/cats").mkdir(parents=True)
    for name, content in members.items():
        (tmp_path / "photos/cats" / name).write_bytes(content)
    model = {"x": [2, 3, 4, 4]}
    samples = load(model, tmp_path / "photos", RULES)
    assert [sample.feed["x"].shape for sample in samples] == [(2, 3, 4, 4)] * 2
    assert samples.digests == load(model, zipped(members), RULES).digests


def test_images_are_never_prepared_by_guesswork(load):
    with refused("missing_image_rule", '"name": "x"', '"mean"'):
        load({"x": ["n", 3, 4, 4]}, zipped({"a.png": saved(NOISE)}))


@pytest.mark.parametrize(
    ("dims", "rule", "words"),
    [
        (["n", 3, 4, 8], {"size": [8, 4]}, "[height, width]"),
        (["n", 3, 4, 8], {"layout": "nhwc"}, "`layout`"),
        (["n", 3, 4, 8], {"color": "gray"}, "[1, 4, 8]"),
        (["n", 3, 4, 8], {"mean": [1, 2]}, "2 values for 3 channels"),
        (["n", 3, 4, 8], {"scale": 255}, "multiplies"),
        (["n", 3, 4, "w"], {}, "`size`"),
        (["n", 3], {}, "three or four axes"),
    ],
)
def test_a_rule_that_does_not_fit_the_model_is_refused(prepare, dims, rule, words):
    with refused("invalid_image_rule", "'x'", words):
        prepare(saved(NOISE), dims, **rule)


@pytest.mark.parametrize("size", [(13_000, 13_000), (60_000, 60_000), (1, 100_000_000)])
def test_a_small_file_that_claims_a_vast_picture_is_not_decoded(prepare, size):
    content = bytearray(saved(NOISE))
    content[16:24] = struct.pack(">LL", *size)
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    with refused("too_large", "'photo'", "pixels"):
        prepare(bytes(content))
