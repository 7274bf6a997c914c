"""YAML to frozen, validated objects, with errors that give the line."""

from builder.spec.config import Config
from builder.spec.loading import dump_config, load_config
from builder.spec.places import ConfigError

__all__ = ["Config", "ConfigError", "dump_config", "load_config"]
