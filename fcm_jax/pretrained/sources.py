"""Finds a backbone's weights file: where the user says, in a cache, or on the model hub."""

import logging
from pathlib import Path

import huggingface_hub
from huggingface_hub.constants import HF_HUB_ETAG_TIMEOUT

from fcm_jax import storage
from fcm_jax.errors import InputError

logger = logging.getLogger(__name__)

HUB_FILE = "model.safetensors"
HUB_REPOSITORIES = {
    "dinov2-small": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
    "resnet-18": "timm/resnet18.a1_in1k",
    "resnet-50": "microsoft/resnet-50",
    "vgg-16": "timm/vgg16.tv_in1k",
}
_MATCONVNET_MODELS = "https://www.vlfeat.org/matconvnet/models"


def find_weights(name: str, given: Path | None = None) -> Path:
    """The weights file. `given` is the file or its folder; only a first use needs the network."""
    if given is not None:
        return _find_given(name, Path(given).expanduser())
    placed = storage.cache_folder("weights") / name / _file_name(name)
    if placed.is_file():
        return placed
    remedy = f"Fetch {_address(name)} and save it as {placed}."
    if name not in HUB_REPOSITORIES:
        raise InputError(f"the weights of {name} are for non-commercial use. {remedy}")
    cached = huggingface_hub.try_to_load_from_cache(HUB_REPOSITORIES[name], HUB_FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return _download(HUB_REPOSITORIES[name])
    except Exception as error:  # The hub's HTTP client, and so its errors, vary by release.
        raise InputError(
            f"the weights of {name} could not be downloaded ({type(error).__name__}). {remedy}"
        ) from error


def _download(repository: str) -> Path:
    # One request with no retries first, so that a machine with no network hears at once.
    address = huggingface_hub.hf_hub_url(repository, HUB_FILE)
    size = huggingface_hub.get_hf_file_metadata(address, timeout=HF_HUB_ETAG_TIMEOUT).size or 0
    logger.info("Downloading %s (%d MB), once.", repository, size // 10**6)
    return Path(huggingface_hub.hf_hub_download(repository, HUB_FILE))


def _find_given(name: str, given: Path) -> Path:
    for path in (given, given / _file_name(name), given / name / _file_name(name)):
        if path.is_file():
            return path
    raise InputError(
        f"{given} is neither a file nor a folder that holds {_file_name(name)}. "
        f"The weights of {name} are at {_address(name)}."
    )


def _file_name(name: str) -> str:
    return HUB_FILE if name in HUB_REPOSITORIES else f"imagenet-vgg-{name.removeprefix('cnn-')}.mat"


def _address(name: str) -> str:
    if name in HUB_REPOSITORIES:
        return f"https://huggingface.co/{HUB_REPOSITORIES[name]}/resolve/main/{HUB_FILE}"
    return f"{_MATCONVNET_MODELS}/{_file_name(name)}"
