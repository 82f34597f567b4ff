"""Finds a backbone's weights file: where the user says, in a cache, or on the model hub."""

import logging
from pathlib import Path

import huggingface_hub
from huggingface_hub.constants import HF_HUB_ETAG_TIMEOUT
from huggingface_hub.errors import HfHubHTTPError

from fcm_jax import storage
from fcm_jax.errors import InputError
from fcm_jax.pretrained.backbones import BACKBONES
from fcm_jax.pretrained.spec import HubFile

log = logging.getLogger(__name__)

HUB_FILE = "model.safetensors"
_ATTEMPTS = 3  # The hub's client resumes a file, but gives up if a request before it is dropped.


def find_weights(name: str, given: Path | None = None, hub_file: str = HUB_FILE) -> Path:
    """The weights file, or another file of its repository. Only a first use needs the network.

    `given` is the file or its folder.
    """
    source, licence = BACKBONES[name].source, BACKBONES[name].licence
    address = (
        source
        if isinstance(source, str)
        else "https://huggingface.co/{}/resolve/{}/{}".format(*source, hub_file)
    )
    file_name = address.rpartition("/")[2]
    if given is not None:
        given = Path(given).expanduser()
        for path in (given, given / file_name, given / name / file_name):
            if path.is_file():
                return path
        raise InputError(
            f"{given} is neither a file nor a folder that holds {file_name}. "
            f"The weights of {name} are at {address}."
        )
    placed = storage.cache_folder("weights") / name / file_name
    if placed.is_file():
        return placed
    remedy = f"Fetch {address} and save it as {placed}."
    if isinstance(source, str):
        raise InputError(f"the weights of {name} are {licence}. {remedy}")
    for _ in range(_ATTEMPTS):
        try:
            return _download(source, hub_file, licence)
        except Exception as error:  # The hub's HTTP client, and so its errors, vary by release.
            last = error
    raise InputError(
        f"the weights of {name} could not be downloaded ({type(last).__name__}). {remedy}"
    ) from last


def _download(source: HubFile, hub_file: str, licence: str) -> Path:
    repository, revision = source
    cached = huggingface_hub.try_to_load_from_cache(repository, hub_file, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    # One request with no retries first, so that a machine with no network hears soon.
    address = huggingface_hub.hf_hub_url(repository, hub_file, revision=revision)
    try:
        size = huggingface_hub.get_hf_file_metadata(address, timeout=HF_HUB_ETAG_TIMEOUT).size or 0
        log.info(f"Downloading {repository} ({size // 10**6} MB, {licence}), once.")
    except HfHubHTTPError:  # The hub did answer, and its client knows which answers to retry.
        log.info(f"Waiting for the model hub to serve {repository}.")
    return Path(huggingface_hub.hf_hub_download(repository, hub_file, revision=revision))
