"""Preparing pictures as a folder's preprocessor_config.json, or timm's config.json, says."""

from dataclasses import replace
from functools import partial

from PIL import Image

from quantry.catalog import limits
from quantry.engine.data.raw.pixels import Preparation
from quantry.engine.data.signature import Input
from quantry.files.configs import Configs, ProcessorConfig, Sides, TimmSettings, invalid_config
from quantry.schemas.inputs import ImageRule

_FILE = "preprocessor_config.json"
# Older files give one number as `size`. These processors read it as the shorter side.
_BY_SHORTER_SIDE = ("CLIP", "ConvNext", "Detr", "Yolos", "Bit", "MobileNet", "MobileViT")
# From this size on, ConvNeXt's processor stretches a picture in place of cropping it.
_CONVNEXT_STRETCHES = 384


def configured(each: Input, configs: Configs) -> Preparation | None:
    """The preparation that the folder describes, or None if it describes none."""
    config, timm = configs.processor, configs.model.pretrained_cfg
    try:
        if config.size or config.image_mean is not None:
            return replace(Preparation.of(each, _rule(config)), resizer=partial(_resized, config))
        return Preparation.of(each, _timm_rule(timm)) if timm else None
    except ValueError as error:
        raise invalid_config(_FILE, "Its means, deviations or sizes are not valid.") from error


def _rule(config: ProcessorConfig) -> ImageRule:
    normalises = config.do_normalize is not False
    return ImageRule(
        scale=config.rescale_factor if config.do_rescale else 1,
        mean=(config.image_mean or 0.0) if normalises else 0.0,
        std=(config.image_std or 1.0) if normalises else 1.0,
        color="bgr" if config.do_flip_channel_order else None,
    )


def _timm_rule(timm: TimmSettings) -> ImageRule:
    size, method = timm.input_size[1:], timm.interpolation
    settings = {"size": size, "resize": "crop", "crop_fraction": timm.crop_pct, "scale": 1 / 255}
    return ImageRule.model_validate(
        settings | {"mean": timm.mean, "std": timm.std, "interpolation": method}
    )


def _resized(config: ProcessorConfig, picture: Image.Image) -> Image.Image:
    kind, size = config.image_processor_type or config.feature_extractor_type, config.size
    if isinstance(size, int):
        by_side = any(name in kind for name in _BY_SHORTER_SIDE)
        size = Sides(shortest_edge=size, longest_edge=config.max_size) if by_side else _square(size)
    crop = _square(config.crop_size) if isinstance(config.crop_size, int) else config.crop_size
    crop = crop if config.do_center_crop else None
    if size and size.shortest_edge and "ConvNext" in kind:
        side = size.shortest_edge
        larger = Sides(shortest_edge=min(int(side / (config.crop_pct or 0.875)), limits.IMAGE_SIDE))
        size, crop = (
            (larger, _square(side)) if side < _CONVNEXT_STRETCHES else (_square(side), None)
        )
    if size and config.do_resize:
        wanted = _fitted(picture.size, size)
        fix = "Leave it out, or crop it."
        limits.enforce(wanted[0] * wanted[1], limits.PICTURE_PIXELS, "A picture has {} pixels", fix)
        picture = picture.resize(wanted, Image.Resampling(config.resample))
    if crop and crop.height and crop.width:
        left, top = (picture.width - crop.width) // 2, (picture.height - crop.height) // 2
        picture = picture.crop((left, top, left + crop.width, top + crop.height))
    return picture


def _square(side: int) -> Sides:
    return Sides(height=side, width=side)


def _fitted(given: tuple[int, int], size: Sides) -> tuple[int, int]:
    """The width and height to resize to."""
    if size.height and size.width:
        return size.width, size.height
    short, long = sorted(given)
    wanted: float = size.shortest_edge or size.longest_edge or short
    if size.longest_edge and wanted * long / short > size.longest_edge:
        wanted = size.longest_edge * short / long
    sides = max(round(wanted), 1), max(int(wanted * long / short), 1)
    return sides if given[0] <= given[1] else (sides[1], sides[0])
