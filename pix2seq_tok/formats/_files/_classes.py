"""From the labels or names in a model's output to a dataset's classes."""

from collections import Counter

from ..._base.errors import Errors
from ..._base.names import UNKNOWN, Names
from ...columns import Annotations, Objects
from ._answer_keys import with_problem
from ._line_images import LineImage
from ._lines import Category

_SHOWN_UNKNOWN = 5


class Classifier:
    """Gives objects labels that index `categories`. Where none are known, they are made up as they are met."""

    def __init__(self, categories: list[Category], dataset: Annotations | None, errors: Errors) -> None:
        self.categories = list(categories)
        self._makes_up = not categories
        self._errors = errors
        self._names = Names(category.name for category in categories)
        self._indices: dict[int | str, int] = {category.label: index for index, category in enumerate(categories)}
        self._unknown: Counter[str] = Counter()
        has_texts = dataset is not None and any(
            dataset.column("texts").values if "texts" in dataset.column_types else ()
        )
        self._texts_dataset = dataset if has_texts else None

    def classified(self, objects: Objects, image: LineImage) -> Objects:
        """The objects of a known class. One without a name is what its prompt asked for, if that was one thing."""
        class_of_text = self._classes_of_texts(image)
        keys: list[int] | list[str]
        if objects.labels is not None:
            keys = objects.labels.tolist()
        elif image.class_name in class_of_text:  # an answer may put the text that was asked for in other words
            keys = [image.class_name] * len(objects)
            objects = objects.replace(texts=keys)
        else:
            keys = [text or image.class_name or "" for text in objects.texts or [""] * len(objects)]
            if image.class_name is not None:
                objects = objects.replace(texts=keys)
        labels = [self._index_of(class_of_text.get(key, key)) for key in keys]
        for key, label in zip(keys, labels, strict=True):
            if label < 0:
                self._count_unknown(key)
                with_problem(objects, f"the class {key!r:.60} is not a category")
        return objects[[label >= 0 for label in labels]].replace(labels=[label for label in labels if label >= 0])

    def notes(self) -> list[str]:
        notes = []
        if self._unknown:
            commonest = ", ".join(f"{count} {key}" for key, count in self._unknown.most_common(_SHOWN_UNKNOWN))
            notes.append(
                f"Left out {self._unknown.total()} objects whose class is not a category, such as {commonest}."
            )
        if self._makes_up and self.categories:
            notes.append("No categories are known, so their ids are not the dataset's. Pass the dataset to get those.")
        return notes

    def _classes_of_texts(self, image: LineImage) -> dict[int | str, str]:
        """Where objects were exported by their texts, an answer that repeats a text means that object's class."""
        if self._texts_dataset is None or image.dataset_index is None:
            return {}
        truth = self._texts_dataset[image.dataset_index]
        if truth.labels is None or truth.texts is None:
            return {}
        names = self._texts_dataset.class_names
        pairs = zip(truth.texts, truth.labels, strict=True)
        return {text: names[label] for text, label in pairs if text and self._names.index(text) == UNKNOWN}

    def _index_of(self, key: int | str) -> int:
        """The category of a label or a name, or a negative number."""
        if key in self._indices:
            return self._indices[key]
        if self._makes_up:
            index = self._indices[key] = len(self.categories)
            self.categories.append(Category(key if isinstance(key, int) else index, str(key) or "object", index))
            return index
        if isinstance(key, int):
            return UNKNOWN
        # The only class needs no name, and any text can be that of one of its objects.
        if len(self.categories) == 1 and (not key or self._texts_dataset is not None):
            return 0
        return self._names.index(key)

    def _count_unknown(self, key: int | str) -> None:
        if self._errors == "raise":
            raise ValueError(f'the class {key!r} is not a category. Pass errors="skip" to leave such objects out.')
        self._unknown[repr(key)] += 1
