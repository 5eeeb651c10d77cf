"""Incremental naive Bayes for event streams."""

from streamnb.errors import InputError, MergeError, ModelFileError
from streamnb.limits import Limits
from streamnb.models.base import Model
from streamnb.models.naive import NaiveBayes
from streamnb.storage import load

__all__ = [
    "InputError",
    "Limits",
    "MergeError",
    "Model",
    "ModelFileError",
    "NaiveBayes",
    "load",
]
