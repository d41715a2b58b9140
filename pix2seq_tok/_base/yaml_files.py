"""YAML as people mean it, where PyYAML's rules differ."""

import re
from pathlib import Path
from typing import Any

import yaml


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """PyYAML would keep the last of a repeated key, and lose the rest in silence."""
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: the key {key.value!r} is repeated. Merge the two.")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


# 1e-3 is a number, as in YAML 1.2.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def load_yaml(path: Path) -> Any:
    """A config file as plain data. A repeated key is refused, and 1e-3 is a number."""
    return yaml.load(path.read_text(encoding="utf-8-sig"), _Loader)
