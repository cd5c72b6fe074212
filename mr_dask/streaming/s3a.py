"""Hadoop's settings for S3, as storage options."""

import re
from collections.abc import Mapping
from typing import Any

from mr_dask.streaming.configuration import Configuration, choose_class

_CREDENTIALS = {
    "fs.s3a.access.key": "key",
    "fs.s3a.secret.key": "secret",
    "fs.s3a.session.token": "token",
}
_IS_ANONYMOUS = {
    "AnonymousAWSCredentialsProvider": True,
    "SimpleAWSCredentialsProvider": False,
    "TemporaryAWSCredentialsProvider": False,
}


class StorageOptions:
    """Those of --storage-option, which are for every path, over those of `fs.s3a.*`."""

    def __init__(self, given: Mapping[str, Any], configuration: Configuration) -> None:
        self._given, self._s3 = given, _read_s3a(configuration)

    def of(self, *paths: str) -> dict[str, Any]:
        has_s3 = any(re.search(r"(^|::)s3[an]?://", path) for path in paths)
        return {**(self._s3 if has_s3 else {}), **self._given}


def _read_s3a(configuration: Configuration) -> dict[str, Any]:
    options: dict[str, Any] = {
        option: value
        for name, option in _CREDENTIALS.items()
        if (value := configuration.text(name, "").strip())
    }
    scheme = "https" if configuration.flag("fs.s3a.connection.ssl.enabled", True) else "http"
    if endpoint := configuration.text("fs.s3a.endpoint", "").strip():
        options["endpoint_url"] = endpoint if "://" in endpoint else f"{scheme}://{endpoint}"
    if region := configuration.text("fs.s3a.endpoint.region", "").strip():
        options["client_kwargs"] = {"region_name": region}
    if configuration.flag("fs.s3a.path.style.access"):
        options["config_kwargs"] = {"s3": {"addressing_style": "path"}}
    setting = "fs.s3a.aws.credentials.provider"
    if (name := configuration.text(setting, "")) and choose_class(setting, name, _IS_ANONYMOUS):
        options["anon"] = True
    return options
