"""The user's files for the studies of translators at paper scale."""

from collections.abc import Iterable

from pydantic import ConfigDict, Field

from hp_core.spec import Spec


class Inputs(Spec):
    """On the command line, each is `--input NAME=LOCATION`, with hyphens for underscores."""

    model_config = ConfigDict(str_min_length=1)

    celeba_hq: str | None = Field(default=None, description="a folder or zip of CelebA-HQ's 30,000 images")
    celeba_attributes: str | None = Field(default=None, description="their table, with Male, Smiling and Young")
    afhq: str | None = Field(default=None, description="AFHQ, with a subfolder for each of cat, dog and wild")
    mnist_train: str | None = Field(default=None, description="train-images-idx3-ubyte.gz, beside its labels")
    mnist_test: str | None = Field(default=None, description="t10k-images-idx3-ubyte.gz, beside its labels")
    landmarks: str | None = Field(default=None, description="StarGAN v2's wing.ckpt")
    arcface: str | None = Field(default=None, description="ArcFace's model_ir_se50.pth")
    stylegan: str | None = Field(default=None, description="a StyleGAN of faces, for InterFaceGAN")
    gender_classifier: str | None = Field(default=None, description="for InterFaceGAN, with female as 0 and male as 1")
    lpips_star: str | None = Field(default=None, description="optional weights from `hp train lpips-star`")

    def __getitem__(self, name: str) -> str:
        """One that is known to be there."""
        location = getattr(self, name)
        assert isinstance(location, str), name
        return location

    def missing(self, needs: Iterable[str]) -> list[str]:
        """The options that would give them."""
        absent = (name for name in needs if getattr(self, name) is None)
        return [f"--input {name.replace('_', '-')}=… ({Inputs.model_fields[name].description})" for name in absent]
