"""The log of a long-running command: lines of text with their time, or lines of JSON."""

from enum import Enum


class Format(str, Enum):
    text = "text"
    json = "json"
