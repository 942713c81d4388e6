"""Names, places and organisations, from a spaCy model or a Hugging Face token classifier on this machine."""

import re
import threading
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from govern.sensitive.detect.folding import encodable

_PEOPLE = ("PERSON", "PER", "NAME", "PATIENT", "STAFF", "GIVENNAME", "SURNAME", "FIRST_NAME", "LAST_NAME")
_PLACES = ("LOCATION", "LOC", "GPE", "FAC", "CITY", "HOSP", "HOSPITAL")
#: The entities that only a model finds, each with the labels that models give it.
LABELS = {
    "PERSON": _PEOPLE,
    "LOCATION": _PLACES,
    "ORGANIZATION": ("ORGANIZATION", "ORG"),
    "NRP": ("NRP", "NORP"),
}
#: The entities that rules find, and to which a model adds.
ASSISTED = {"PERSON_NAME": _PEOPLE, "PLACE_NAME": _PLACES}

_STRIDE = 10_000
_MARGIN = 200
_PUNCTUATION_RUN = re.compile(r"[^\w\s]{8,}")  # spaCy's tokenizer is quadratic in these

Labelled = list[tuple[int, int, str]]


class _Tagger(Protocol):
    labels: Collection[str]

    def tag(self, texts: list[str]) -> Iterable[Labelled]: ...


class _Spacy:
    def __init__(self, name: str) -> None:
        import spacy

        self._nlp = spacy.load(name)
        self.labels: Collection[str] = {
            label for labels in self._nlp.pipe_labels.values() for label in labels
        }

    def tag(self, texts: list[str]) -> list[Labelled]:
        with self._nlp.memory_zone():  # or the vocabulary keeps every word that it saw
            return [
                [(span.start_char, span.end_char, span.label_) for span in doc.ents]
                for doc in self._nlp.pipe(texts, batch_size=32)
            ]


class _Transformer:
    def __init__(self, name: str) -> None:
        from huggingface_hub import try_to_load_from_cache
        from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

        # Given a name, transformers asks the hub about it even with `local_files_only`. A folder is safe.
        if not Path(name).is_dir():
            if not isinstance(config := try_to_load_from_cache(name, "config.json"), str):
                raise FileNotFoundError(name)
            name = str(Path(config).parent)
        offline = {"local_files_only": True, "trust_remote_code": False}
        model = AutoModelForTokenClassification.from_pretrained(name, **offline)
        tokenizer = AutoTokenizer.from_pretrained(name, **offline)
        # A longer text is read in overlapping windows. Some tokenizers do not know their model's limit.
        window = min(tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 512), 512)
        tokenizer.model_max_length = window
        self._pipeline = pipeline(
            "token-classification",
            model,
            tokenizer=tokenizer,
            aggregation_strategy="first",
            stride=window // 8,
        )
        self.labels: Collection[str] = {
            re.sub(r"^[BI]-", "", label).upper() for label in model.config.label2id
        }

    def tag(self, texts: list[str]) -> list[Labelled]:
        return [
            [(span["start"], span["end"], span["entity_group"].upper()) for span in spans]
            for spans in self._pipeline(texts, batch_size=16)
        ]


def _load(name: str) -> _Tagger:
    """A folder's files say which kind it is. A name with a slash is Hugging Face's, as in `owner/model`."""
    folder = Path(name)
    is_transformer = (
        (folder / "config.json").is_file()
        if folder.is_dir()
        else bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name))
    )
    if not is_transformer:
        advice = "install that spaCy model or give its folder"
    elif find_spec("transformers") and find_spec("torch"):
        advice = f"give a token classifier's folder, or fetch it first with `hf download {name}`"
    else:
        raise ValueError(
            f"The entity model {name!r} needs two more libraries: pip install transformers torch."
        )
    try:
        return _Transformer(name) if is_transformer else _Spacy(name)
    except Exception as error:
        raise ValueError(f"The entity model {name!r} cannot be loaded; {advice}.") from error


class EntityModel:
    """Finds names and places with the model that a policy names."""

    def __init__(self, name: str, entities: Collection[str]) -> None:
        self._tagger = _load(name)
        self._labels = {entity: (LABELS | ASSISTED)[entity] for entity in entities}
        for entity, labels in self._labels.items():
            if entity in LABELS and set(labels).isdisjoint(self._tagger.labels):
                raise ValueError(f"The entity model {name!r} has no label for {entity}.")
        self._lock = threading.Lock()

    def find_all(self, texts: list[str]) -> list[Labelled]:
        """What each text holds. They go to the model as one batch, without those that have no letter."""
        # Pieces overlap, and each reports only what starts in its own stride, so no name is cut in two.
        pieces = [
            (text[max(0, stride - _MARGIN) : stride + _STRIDE + _MARGIN], index, stride)
            for index, text in enumerate(texts)
            for stride in range(0, len(text), _STRIDE)
        ]
        # Pieces of like length need little padding.
        pieces = sorted(
            (piece for piece in pieces if any(map(str.isalpha, piece[0]))), key=lambda p: len(p[0])
        )
        cleaned = [
            _PUNCTUATION_RUN.sub(lambda run: " " * len(run[0]), encodable(text)) for text, _, _ in pieces
        ]
        with self._lock:
            tagged = self._tagger.tag(cleaned) if cleaned else []
        found: list[Labelled] = [[] for _ in texts]
        for (_, index, stride), spans in zip(pieces, tagged, strict=True):
            offset = max(0, stride - _MARGIN)
            found[index] += [
                (offset + start, offset + end, entity)
                for start, end, label in spans
                for entity, labels in self._labels.items()
                if label in labels and stride <= offset + start < stride + _STRIDE
            ]
        return found
