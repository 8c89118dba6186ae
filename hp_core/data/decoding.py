"""Image files as a viewer shows them: upright, opaque, and 8-bit grey or RGB."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from hp_core.data.limits import MAX_PIXELS
from hp_core.errors import UserError

Shape = tuple[int, int, int]
"""Height, width and channels."""

FORMATS = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "WEBP": ".webp",
    "BMP": ".bmp",
    "GIF": ".gif",
    "TIFF": ".tif .tiff",
    "PPM": ".pbm .pgm .ppm .pnm",
    "JPEG2000": ".jp2 .j2k",
    "AVIF": ".avif",
}
"""No other decoder sees a file: some of Pillow's start outside programs."""
SUFFIXES = tuple(" ".join(FORMATS.values()).split())

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageError(UserError):
    """What is wrong with an image, for the caller to put after its name."""


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def has_image_signature(head: bytes) -> bool:
    """Whether a file's first bytes are those of an image. Signatures that text could start with are left out."""
    Image.init()
    checks = [Image.OPEN[name][1] for name in FORMATS if name in Image.OPEN and name not in ("BMP", "PPM")]
    return any(check(head) for check in checks if check)


def shape_of(content: bytes) -> Shape:
    """The shape that `decode` gives, from the header alone."""
    with _opened(content) as (image, orientation):
        height, width = image.size if orientation >= 5 else image.size[::-1]
        return height, width, 1 if Image.getmodebase(image.mode) == "L" else 3


def decode(content: bytes) -> Image.Image:
    """The first frame, in mode L or RGB."""
    with _opened(content) as (image, orientation):
        image.load()
        flat = _on_white(_eight_bit(image))
        return flat.transpose(_TURNS[orientation]) if orientation in _TURNS else flat


@contextmanager
def _opened(content: bytes) -> Iterator[tuple[Image.Image, int]]:
    """The image before decoding, and the EXIF orientation that remains to be applied."""
    too_large = f"has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        image = Image.open(BytesIO(content), formats=list(FORMATS))
        if image.width * image.height > MAX_PIXELS:
            raise ImageError(too_large)
        if image.mode in ("F", "LAB") or (image.mode == "I" and image.format != "PPM"):
            raise ImageError("holds floating-point, signed, 32-bit or Lab values, which hp does not convert")
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            raise ImageError("is a TIFF of several pages, and each image needs its own file")
        # Pillow turns a TIFF itself. PNG's own getexif would decode the whole file.
        orientation = None if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        yield image, orientation if orientation in _TURNS else 1
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise ImageError(too_large) from None
    except UnidentifiedImageError:
        raise ImageError("is not a whole image in a format that hp reads" if content else "is empty") from None
    except Exception as error:  # Pillow's parsers raise a dozen kinds
        raise ImageError(f"is truncated or damaged ({error})") from None


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        tags = getattr(image, "tag_v2", {})
        values, bits = np.asarray(image), tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
        grey = (values >> (bits - 8)).astype(np.uint8)
        if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # white is zero; Pillow inverts only 8-bit files
            grey = 255 - grey
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        return Image.fromarray(grey)
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        inks = ImageCms.ImageCmsProfile(BytesIO(image.info["icc_profile"]))
        if inks.profile.xcolor_space == "CMYK":
            return ImageCms.profileToProfile(image, inks, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    return image


def _on_white(image: Image.Image) -> Image.Image:
    mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert(mode)
