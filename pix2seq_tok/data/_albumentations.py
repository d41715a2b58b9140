"""The one place that imports albumentations."""

import os

from .._base.extras import needs

# Without this, the import asks the package index for a newer version, once in every loader worker.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

with needs("data"):
    import albumentations as A

if A.__version__ != "2.0.8":
    raise ImportError(f"Augment needs albumentations 2.0.8, found {A.__version__}: pip install albumentations==2.0.8")

__all__ = ["A"]
