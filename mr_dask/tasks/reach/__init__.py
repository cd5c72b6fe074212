"""All that a function can reach: watched for changes, or summed up in a fingerprint."""

from mr_dask.tasks.reach.fingerprints import Unfingerprintable, fingerprint
from mr_dask.tasks.reach.watch import StateWatch

__all__ = ["StateWatch", "Unfingerprintable", "fingerprint"]
