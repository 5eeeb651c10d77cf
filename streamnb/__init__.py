"""Incremental naive Bayes for event streams."""

from streamnb.errors import InputError, MergeError, ModelFileError
from streamnb.limits import Limits
from streamnb.models.adaptive.model import AdaptiveNB
from streamnb.models.base import Model
from streamnb.models.bernoulli import BernoulliNB
from streamnb.models.categorical import CategoricalNB
from streamnb.models.complement import ComplementNB
from streamnb.models.gaussian import GaussianNB
from streamnb.models.loading import load
from streamnb.models.multinomial import MultinomialNB
from streamnb.models.naive import NaiveBayes
from streamnb.models.normal import NormalBayes
from streamnb.models.self_training import SelfTraining

__all__ = [
    "AdaptiveNB",
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "InputError",
    "Limits",
    "MergeError",
    "Model",
    "ModelFileError",
    "MultinomialNB",
    "NaiveBayes",
    "NormalBayes",
    "SelfTraining",
    "load",
]
